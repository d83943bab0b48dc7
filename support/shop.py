"""A small git project with a failing test, and the replies of a model that fixes it."""

import subprocess

from support.server import Call, Reply

SOURCE = "shop/cart.py"
BUG = "    return round(subtotal(items) - percent_off, 2)"
FIX = "    discount = subtotal(items) * percent_off / 100\n    return round(subtotal(items) - discount, 2)"
TEST_COMMAND = "python3 -m unittest"
COMMIT_MESSAGE = "Apply the discount as a percentage"

FILES = {
    ".gitignore": "__pycache__/\n",
    "shop/__init__.py": "",
    SOURCE: f'''\
"""Prices a shopping cart."""

from dataclasses import dataclass


@dataclass
class Item:
    name: str
    price: float
    quantity: int = 1


def subtotal(items):
    return sum(item.price * item.quantity for item in items)


def total(items, percent_off=0):
{BUG}
''',
    "test_cart.py": """\
import unittest

from shop.cart import Item, total

ITEMS = [Item("teapot", 30.00), Item("cup", 5.00, quantity=4)]


class TotalTest(unittest.TestCase):
    def test_full_price(self):
        self.assertEqual(total(ITEMS), 50.00)

    def test_ten_percent_off(self):
        self.assertEqual(total(ITEMS, percent_off=10), 45.00)
""",
}

SEARCH = Reply(
    "I'll find where the discount is applied.",
    [Call("grep", {"pattern": "percent_off"})],
    reasoning="The failing test is about a discount, so the code that applies it is the place to start.",
)
READ = Reply(f"It is in `{SOURCE}`.", [Call("read_file", {"path": SOURCE})])
EDIT = Reply(
    "`total` subtracts `percent_off` as an **amount**, so 10% off 50.00 gives 40.00 instead of 45.00.",
    [Call("edit_file", {"path": SOURCE, "old_text": BUG, "new_text": FIX})],
    reasoning="The parameter is a percentage, but nothing multiplies it by the subtotal.",
)
TEST = Reply("Now the tests.", [Call("run_command", {"command": TEST_COMMAND})])
COMMIT = Reply("They pass, so I'll commit.", [Call("git_commit", {"message": COMMIT_MESSAGE, "add_all": True})])
SUMMARY = Reply(f"Fixed and committed. `total` now takes a share of the subtotal:\n\n```python\n{FIX}\n```")
STEPS = (SEARCH, READ, EDIT, TEST, COMMIT, SUMMARY)


def git(root, *args):
    return subprocess.run(["git", *args], cwd=root, check=True, capture_output=True, text=True).stdout


def create(root, files=FILES):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    git(root, "init", "--initial-branch=main")
    git(root, "config", "user.name", "Shop Keeper")
    git(root, "config", "user.email", "shop@example.invalid")
    git(root, "add", "--all")
    git(root, "commit", "--message", "Add the cart")
    return root


def is_fixed(root):
    return FIX in (root / SOURCE).read_text()


def is_committed(root):
    return FIX in git(root, "show", f"HEAD:{SOURCE}")
