from hypothesis import given
from hypothesis import strategies as st

from pycoded.plugins.file_index import FileIndex

WORDS = st.text("aB.é *[\\", min_size=1, max_size=5)


def test_names_rank_above_paths_and_scattered_letters():
    index = FileIndex(["c/a/r/t.py", "cart/x.py", "src/my_cart.py", "src/deep/Cart.py", "other.py"])
    assert index.search("cart") == ["cart/", "src/deep/Cart.py", "src/my_cart.py", "cart/x.py", "c/a/r/t.py"]


@given(st.sets(WORDS, max_size=20), WORDS)
def test_exactly_the_names_with_the_letters_in_order_are_found(names, query):
    def holds(name):
        letters = iter(name.lower())
        return all(letter in letters for letter in query.lower())

    assert sorted(FileIndex(names).search(query)) == sorted(filter(holds, names))
