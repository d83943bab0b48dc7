"""Shell text that bounds a process to 20 s of processor time and, where the system allows, 1 GiB of data."""

CAPS = "ulimit -t 20; ulimit -d 1048576 2>/dev/null"
