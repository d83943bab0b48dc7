"""Lexers, parsers and wide diffs, which take too long to load for a key to wait behind one."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache, partial, wraps
from typing import Any, TypeVar

from pycoded.daemon_threads import start_daemon

T = TypeVar("T")


class _Caller(threading.local):
    may_wait = True


_caller = _Caller()


class _StillLoadingError(Exception):
    def __init__(self, loading: Future[Any]) -> None:
        self.loading = loading


def load_aside(load: Callable[[], T]) -> Callable[[], T]:
    """Start it in another thread. Whoever asks for the result waits for it, except within `or_when_loaded`."""
    loading = start_daemon(load)

    def get() -> T:
        if not (loading.done() or _caller.may_wait):
            raise _StillLoadingError(loading)
        return loading.result()

    return get


def slow_to_load(load: Callable[..., T]) -> Callable[..., T]:
    """Like `cache`, with `load_aside`."""
    start = cache(lambda *names: load_aside(partial(load, *names)))
    return wraps(load)(lambda *names: start(*names)())


@contextmanager
def or_when_loaded(try_again: Callable[[], object]) -> Iterator[None]:
    """Give up a drawing that needs what is still loading, so that nothing is shown plain and then recoloured.

    `try_again` is called from any thread.
    """
    before, _caller.may_wait = _caller.may_wait, False
    try:
        yield
    except _StillLoadingError as error:
        error.loading.add_done_callback(lambda _: try_again())
    finally:
        _caller.may_wait = before
