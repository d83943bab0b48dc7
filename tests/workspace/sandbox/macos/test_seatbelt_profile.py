"""The structure of the Seatbelt profile. Only a Mac can say whether it compiles and holds."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycoded.workspace.sandbox.macos.seatbelt_profile import build_profile
from pycoded.workspace.sandbox.plan import Place

HOME, TMP = Place("scratch", "/Users/me"), Place("writable", "/private/tmp", "/run/own/tmp")
CACHE, COPY = Place("overlaid", "/Users/me/.npm", "/store/npm"), Place("readable", "/Users/me/.npmrc", "/run/own/copy")
PLACES = [
    *(Place("link", "/tmp", "private/tmp"), TMP, Place("readable", "/usr"), Place("hidden", "/run/own")),
    *(HOME, CACHE, Place("hidden", "/Users/me/.npm/token"), COPY, Place("device", "/dev/cu.usb")),
    *(Place("writable", "/Users/me/app"), Place("readable", "/Users/me/app/.git")),
    *(Place("writable", "/Users/me/app/.git/objects"), Place("hidden", "/Users/me/app/api/v1/.env")),
]
STAND_INS = {HOME: "/run/own/home", TMP: TMP.source, CACHE: CACHE.source, COPY: COPY.source}
PROFILE = build_profile(PLACES, STAND_INS, {5432})
RULE = re.compile(r'^\((allow|deny) ([^(]+) (?:\(\w+ unix-socket )?\((subpath|literal) \(param "(\w+)"\)+$', re.M)


def verdict(operation, path):
    """That of the last rule for this operation that matches."""
    last = None
    for action, operations, kind, name in RULE.findall(PROFILE.text):
        top = PROFILE.parameters[name]
        if operation in operations.split() and (path == top or (kind == "subpath" and path.startswith(f"{top}/"))):
            last = action
    return last


@pytest.mark.parametrize(
    ("path", "rights"),
    [
        *((path, "") for path in ("/Volumes/x", "/Users/me/.ssh/key", "/Users/me/app2", "/private/tmp/x")),
        *((path, "") for path in ("/Users/me/.npmrc", "/Users/me/.npm/token", "/Users/me/app/api/v1/.env")),
        ("/run/own/other", ""),
        *((path, "r") for path in ("/usr/bin/git", "/Users/me/app/.git/config", "/Users/me/.npm/x", "/run/own/copy")),
        *((path, "rw") for path in ("/Users/me/app/a.py", "/Users/me/app/.git/objects/ab", "/dev/cu.usb")),
        *((path, "rw") for path in ("/run/own/home/x", "/run/own/tmp/x", "/store/npm/x")),
    ],
)
def test_each_path_has_the_rights_of_its_place(path, rights):
    assert (verdict("file-read*", path) == "allow") == ("r" in rights)
    assert (verdict("file-write*", path) == "allow") == (verdict("file-link", path) == "allow") == ("w" in rights)


def test_no_rule_for_a_narrower_operation_outranks_a_refusal():
    narrow = set(re.findall(r"\(allow [^(]*?(file-(?:read|write)-[a-z]+)", PROFILE.text))
    assert narrow == {"file-read-metadata"}
    assert verdict("file-read-metadata", "/Users") == verdict("file-read-metadata", "/tmp") == "allow"
    assert not verdict("file-read-metadata", "/Users/me/app/api/v1/.env")


def test_folders_above_a_guarded_file_and_stand_ins_cannot_be_renamed():
    for path in ("/Users/me/app", "/Users/me/app/api", "/Users/me/app/api/v1", "/run/own/home", "/store/npm"):
        assert verdict("file-write-unlink", path) == "deny"
    assert not verdict("file-write-unlink", "/Users/me/app/api/other")


def test_unix_sockets_are_reached_only_in_the_commands_own_folders():
    assert verdict("network-outbound", "/run/own/tmp/s") == "allow"
    assert not any(verdict("network-outbound", path) for path in ("/Users/me/app/s", "/private/tmp/s", "/usr/s"))


def test_only_the_loopback_is_reached_and_not_its_closed_ports():
    assert re.findall(r"\((\w+) network-outbound \((?!remote unix)(.*)\)\)", PROFILE.text) == [
        ("allow", 'remote tcp "localhost:*"'),
        ("deny", 'remote tcp "localhost:5432"'),
    ]
    assert "tcp" not in build_profile(PLACES, STAND_INS, None).text


def test_it_denies_by_default_and_every_bracket_is_closed():
    assert PROFILE.text.startswith("(version 1)\n(deny default)\n")
    assert all(rule.count("(") == rule.count(")") for rule in re.split(r"\n(?=\()", PROFILE.text))
    assert set(re.findall(r'\(param "(\w+)"\)', PROFILE.text)) == set(PROFILE.parameters)


@given(st.text('a"\\()\n;# é=', min_size=1))
def test_no_file_name_changes_the_text(name):
    def profile(name):
        return build_profile([Place("writable", "/p"), Place("hidden", f"/p/{name}/.env")], {}, ())

    assert profile(name).text == profile("plain").text
    assert f"/p/{name}/.env" in profile(name).parameters.values()
