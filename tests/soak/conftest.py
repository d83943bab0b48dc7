from collections import Counter


def pytest_terminal_summary(terminalreporter):
    """Add up what the tests did, so that a run shows what it has tried."""
    totals = Counter()
    for report in (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")):
        totals.update(dict(report.user_properties).get("counts", {}))
    for name, total in sorted(totals.items()):
        terminalreporter.write_line(f"{total:>8,} {name}")
