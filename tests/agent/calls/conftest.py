import pytest
from support.reviews import Turns


@pytest.fixture
def turn(sandboxed, open_chat, server):
    """The assistant with a sandbox."""
    return Turns(open_chat(), server)
