import subprocess
import sys

# In a process of its own, since it changes the collector for good.
PROGRAM = """
import gc, weakref
from pycoded.tui.collector import DUE_AFTER, MAX_FREEZES, ShortPauses

class Cycle: ...

def work_and_collect():
    for _ in range(DUE_AFTER):
        gc.collect(1)
    pauses.collect_if_due()

cycle, pauses = Cycle(), ShortPauses(slow_seconds=0)
cycle.itself, reference = cycle, weakref.ref(cycle)
gc.disable()
work_and_collect()
print("is visited:", any(each is cycle for each in gc.get_objects()))
del cycle
for _ in range(MAX_FREEZES):
    work_and_collect()
print("is freed:", reference() is None)
"""


def test_what_survives_a_slow_collection_is_not_visited_again_but_is_freed_in_the_end():
    output = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == ["is visited: False", "is freed: True"]


LARGE_IMPORT = """
import gc
from pycoded.tui.collector import ShortPauses, put_off_pythons_own

put_off_pythons_own()
gc.collect()
before = gc.get_stats()[2]["collections"]
made = [[] for _ in range(300_000)]
ShortPauses().collect_if_due()
print(gc.get_stats()[2]["collections"] - before, gc.get_freeze_count() > len(made))
"""


def test_a_great_many_new_objects_are_frozen_without_a_full_collection():
    output = subprocess.run([sys.executable, "-c", LARGE_IMPORT], capture_output=True, text=True, check=True).stdout
    assert output.split() == ["0", "True"]
