"""Work that a command does in a turn's place."""

from concurrent.futures import Future
from threading import Event

from pycoded.agent.events import Outcome
from pycoded.agent.workers import in_worker


def test_work_that_starts_as_other_work_ends_is_not_turned_away(chat):
    may_end, second = Event(), Future()

    def wait():
        return in_worker(may_end.wait, Event())

    first = chat.session.perform("first", wait)
    first.add_done_callback(lambda _: second.set_result(chat.session.perform("second", wait)))

    may_end.set()

    assert second.result(30).result(30) is Outcome.DONE
