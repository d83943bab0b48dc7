from concurrent.futures import wait

import pytest

from pycoded.daemon_threads import start_daemon
from pycoded.tui.render import loading


@pytest.fixture(autouse=True)
def lexers_load_at_once(monkeypatch):
    """Or else a drawing would be put off in whichever test is the first to need one."""
    monkeypatch.setattr(loading, "start_daemon", lambda load: wait([start_daemon(load)]).done.pop())
