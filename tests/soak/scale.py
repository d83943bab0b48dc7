"""`make soak` runs the full counts, and the ordinary suite a quick share of them."""

import os

IS_FULL = bool(os.environ.get("PYCODED_SOAK"))


def count(full, quick):
    return full if IS_FULL else quick
