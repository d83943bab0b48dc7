import asyncio
import resource
import subprocess
import sys
from contextlib import contextmanager
from datetime import datetime

import jwt
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import warm
from support.oauth import SHARED_KEY

from pycoded.auth import issuer
from pycoded.auth.manager import AuthManager
from pycoded.errors import LoginError, TransientError
from pycoded.settings.config import UserConfig

PRINT_TOKEN = """
import asyncio
from pycoded.auth.tokens import ChatGptTokens
from pycoded.settings.config import UserConfig
tokens = ChatGptTokens(UserConfig())
print("loaded", flush=True)
input()
print(asyncio.run(tokens.current()).access_token)
"""


@pytest.fixture(autouse=True)
def issuer_on_loopback(oauth, monkeypatch):
    monkeypatch.setenv("PYCODED_OPENAI_ISSUER", oauth.url)


def tokens():
    return AuthManager(UserConfig()).tokens()


def stored():
    return UserConfig().providers.get("openai")


async def test_a_sign_in_as_rubycoded_stores_it_gives_account_and_plan_without_a_refresh(oauth, home):
    entry = oauth.sign_in(home)
    credentials = await tokens().current()
    assert credentials.access_token == entry["access_token"]
    assert (credentials.account_id, credentials.plan, oauth.refreshes) == (oauth.account_id, "plus", 0)
    assert AuthManager(UserConfig()).label("openai") == "ChatGPT"


async def test_a_refresh_keeps_unknown_keys_and_writes_the_expiry_as_a_string(oauth, home):
    entry = oauth.sign_in(home, expired=True)
    path = UserConfig().path
    bare_timestamp = datetime.fromisoformat(entry["expires_at"])
    path.write_text(yaml.safe_dump({"providers": {"OpenAI": entry | {"team": "ñ", "expires_at": bare_timestamp}}}))
    assert oauth.is_valid((await tokens().current()).access_token)
    assert stored()["team"] == "ñ"
    assert datetime.fromisoformat(stored()["expires_at"]) > bare_timestamp


def test_two_processes_with_one_expired_token_refresh_once(oauth, home):
    oauth.sign_in(home, expired=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [warm.Process([sys.executable, "-c", PRINT_TOKEN], **pipes) for _ in range(2)]
    assert [each.stdout.readline() for each in processes] == ["loaded\n"] * 2
    for each in processes:
        print(file=each.stdin, flush=True)
    assert [each.communicate()[0].strip() for each in processes] == [stored()["access_token"]] * 2
    assert oauth.refreshes == 1


async def test_after_a_rejection_another_process_s_token_is_tried_before_a_refresh(oauth, home):
    oauth.sign_in(home)
    first, second = tokens(), tokens()
    rejected = await first.current()
    oauth.expire_all()
    renewed = await first.after_rejection(rejected)
    assert await second.after_rejection(rejected) == renewed
    assert oauth.is_valid(renewed.access_token) and oauth.refreshes == 1


@pytest.fixture
async def held_refresh(oauth, home):
    oauth.sign_in(home, expired=True)
    oauth.may_answer.clear()
    task = asyncio.create_task(tokens().current())
    await asyncio.to_thread(oauth.refreshing.wait)
    return task


async def test_a_cancel_in_mid_refresh_does_not_lose_the_rotated_token(oauth, held_refresh):
    held_refresh.cancel()
    await asyncio.wait([held_refresh])
    oauth.may_answer.set()
    assert oauth.is_valid((await tokens().current()).access_token)
    assert oauth.refreshes == 1


async def test_a_logout_in_mid_refresh_stays_a_logout(oauth, held_refresh):
    AuthManager(UserConfig()).remove("openai")
    oauth.may_answer.set()
    with pytest.raises(LoginError, match="/login"):
        await held_refresh
    assert stored() is None


async def test_a_refresh_that_returns_no_refresh_token_keeps_the_old_one(oauth, home):
    entry = oauth.sign_in(home, expired=True)
    oauth.refresh_omits = ("refresh_token", "id_token")
    assert oauth.is_valid((await tokens().current()).access_token)
    assert stored()["refresh_token"] == entry["refresh_token"]


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ((401, {}), LoginError),
        ((400, {"error": "invalid_grant"}), LoginError),
        ((400, {"error": {"code": "refresh_token_expired"}}), LoginError),
        ((503, b"<html>"), TransientError),
        ((200, b"\xff<html>"), TransientError),
        ((200, {"access_token": "two\nlines"}), TransientError),
    ],
)
async def test_a_failed_refresh_is_final_or_transient_and_changes_nothing(oauth, home, reply, error):
    entry = oauth.sign_in(home, expired=True)
    oauth.token_reply = reply
    with pytest.raises(error, match="/login" if error is LoginError else "Cannot refresh"):
        await tokens().current()
    assert stored() == entry


@given(st.sampled_from(["exp", "https://api.openai.com/auth"]), st.floats() | st.integers() | st.text() | st.none())
def test_odd_claims_count_as_absent(name, value):
    token = jwt.encode({name: value}, SHARED_KEY)
    assert issuer.claims(token).account.chatgpt_account_id is None
    expiry = issuer.expiry(token)
    assert expiry is None or expiry.timestamp() == int(value)


@contextmanager
def full_disk():
    """No file can grow."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


async def test_rotated_tokens_that_cannot_be_saved_are_used_masked_and_saved_later(oauth, home):
    entry = oauth.sign_in(home, expired=True)
    auth = AuthManager(UserConfig())
    with full_disk():
        first = await auth.tokens().current()
        oauth.expire_all()
        second = await auth.tokens().after_rejection(first)
    assert oauth.is_valid(second.access_token) and stored() == entry
    assert second.access_token not in auth.gate.mask(second.access_token)
    assert await auth.tokens().current() == second
    assert (stored()["access_token"], oauth.refreshes) == (second.access_token, 2)


async def test_a_logout_wins_over_tokens_that_are_not_saved_yet(oauth, home):
    oauth.sign_in(home, expired=True)
    auth = AuthManager(UserConfig())
    with full_disk():
        await auth.tokens().current()
    auth.remove("openai")
    with pytest.raises(LoginError, match="/login"):
        await auth.tokens().current()
    assert stored() is None


QUIT_UNSAVED = """
import asyncio, resource, sys
from pycoded.auth.tokens import ChatGptTokens
from pycoded.settings.config import UserConfig
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
print(asyncio.run(ChatGptTokens(UserConfig()).current()).access_token, end="")
if sys.argv[1] == "True":
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
"""


@pytest.mark.parametrize("has_room", [True, False])
def test_unsaved_tokens_are_saved_at_exit_or_said_to_be_lost(oauth, home, has_room):
    oauth.sign_in(home, expired=True)
    argv = [sys.executable, "-B", "-c", QUIT_UNSAVED, str(has_room)]
    ended = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert (stored()["access_token"] == ended.stdout) is has_room
    assert ("sign in again" in ended.stderr) is not has_room
