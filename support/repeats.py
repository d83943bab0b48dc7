"""Which tests only repeat another, with a further rung, front end, bridge or seed. `make test` leaves them out."""

from support import rungs

# Each parameter that repeats a test, and the folder that is about what differs, where every value counts.
AXES = {"sandboxed": "tests/workspace/sandbox/linux/", "route": "tests/bridges/"}
AXES |= dict.fromkeys(("front_end", "seed", "batch", "attempt"))


def repeats(items):
    """All but the first of each set of tests that differ only on an axis."""
    seen = set()
    for item in sorted((item for item in items if hasattr(item, "callspec")), key=_lacks_its_rung):
        axes = {name for name, folder in AXES.items() if not (folder and item.nodeid.startswith(folder))}
        others = (id(value) for name, value in item.callspec.params.items() if name not in axes)
        case = (item.parent.nodeid, item.originalname, *others)
        if case in seen and axes & item.callspec.params.keys():
            yield item
        seen.add(case)


def _lacks_its_rung(item):
    rung = item.callspec.params.get("sandboxed")
    return rung is not None and not rungs.is_possible(rung)
