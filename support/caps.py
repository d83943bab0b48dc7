"""Bounds a process to 20 s of processor time and, where the system allows, 1 GiB of data."""

from resource import RLIMIT_CPU, RLIMIT_DATA

LIMITS = {RLIMIT_CPU: 20, RLIMIT_DATA: 2**30}
CAPS = f"ulimit -t {LIMITS[RLIMIT_CPU]}; ulimit -d {LIMITS[RLIMIT_DATA] // 1024} 2>/dev/null"  # as shell text
