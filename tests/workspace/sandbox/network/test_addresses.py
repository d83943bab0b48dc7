"""Pure functions: nothing here is resolved or dialled."""

from contextlib import suppress
from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycoded.workspace.sandbox.network.addresses import Destination, is_local, normal_host, own_addresses
from pycoded.workspace.sandbox.network.environment import command_variables, user_proxy
from pycoded.workspace.sandbox.network.hosts import group_of

OWN = {ip_address("203.0.113.7"), ip_address("2001:db8::7")}


@pytest.mark.parametrize(
    ("spelling", "normal"),
    [
        ("Example.TEST.", "example.test"),
        ("bücher.test", "xn--bcher-kva.test"),
        ("ｅxample。test", "example.test"),
        ("_service.a-b.test", "_service.a-b.test"),
        ("1e3.test", "1e3.test"),
        *((odd, "127.0.0.1") for odd in ("127.1", "0177.0.0.1", "0X7F000001", "2130706433.", "１２７.0.0.1")),
        ("[::FFFF:127.0.0.1]", "127.0.0.1"),
        ("[2001:0DB8:0:0::1]", "2001:db8::1"),
        ("0", "0.0.0.0"),
    ],
)
def test_a_host_has_one_spelling(spelling, normal):
    assert normal_host(spelling) == normal


@pytest.mark.parametrize(
    "host",
    [
        *("", ".", "a..test", "a.test..", "-a.test", "a b", "a/b", "a\n", "a\0.test", "*.test", "a\u202e.test"),
        *("1.2.3.4.5", "256.1.1.1", "08.1.1.1", "4294967296", "a.1", "1.2.3.4 x", "[fe80::1%eth0]", "[::1", "[a.test]"),
        *("a" * 64 + ".test", "a." * 130 + "test"),
    ],
)
def test_what_is_no_host_is_refused(host):
    with pytest.raises(ValueError, match="is not a host name or an address"):
        normal_host(host)


@given(st.text("0179afx.:[]-_%AÉß。１ ", max_size=14))
def test_a_normal_host_is_plain_ascii_and_stays_as_it_is(text):
    normal = "a"
    with suppress(ValueError):
        normal = normal_host(text)
    assert set(normal) <= set("abcdefghijklmnopqrstuvwxyz0123456789._-:")
    assert normal_host(normal) == normal


@pytest.mark.parametrize(
    "address",
    [
        *("127.9.9.9", "0.0.0.0", "10.0.0.1", "172.31.255.255", "192.168.0.1", "169.254.1.1", "100.64.0.1"),
        *("224.0.0.1", "255.255.255.255", "203.0.113.7"),
    ],
)
def test_local_addresses_are_known_also_inside_ipv6(address):
    packed = ip_address(address).packed.hex(":", 2)
    for spelling in (address, f"::ffff:{address}", f"64:ff9b::{address}", f"2002:{packed}::1"):
        assert is_local(ip_address(spelling), OWN)


@pytest.mark.parametrize("address", ["::", "::1", "fe80::1", "fc00::1", "fd12::1", "ff02::1", "2001:db8::7"])
def test_local_ipv6_addresses_are_known(address):
    assert is_local(ip_address(address), OWN)


@pytest.mark.parametrize(
    "address",
    ["203.0.113.8", "198.18.0.5", "240.0.0.1", "172.32.0.1", "100.128.0.1", "2001:db8::8", "64:ff9b::203.0.113.8"],
)
def test_public_addresses_and_those_that_vpns_hand_out_for_them_are_not_local(address):
    assert not is_local(ip_address(address), OWN)


def test_the_machines_own_addresses_are_listed():
    assert ip_address("127.0.0.1") in own_addresses()


@pytest.mark.parametrize(
    ("env", "scheme", "expected"),
    [
        ({}, "https", None),
        ({"https_proxy": "http://lower.test:1", "HTTPS_PROXY": "http://upper.test:2"}, "https", "lower.test:1"),
        ({"https_proxy": "", "HTTPS_PROXY": "upper.test:2/"}, "https", "upper.test:2"),
        ({"HTTP_PROXY": "http://plain.test"}, "https", None),
        ({"HTTP_PROXY": "http://plain.test", "all_proxy": "socks5://all.test"}, "http", "plain.test:80"),
        ({"ALL_PROXY": "https://[::1]"}, "http", "[::1]:443"),
    ],
)
def test_the_users_proxy_is_chosen_by_scheme(env, scheme, expected):
    found = user_proxy(env, scheme, Destination("a.test", 443))
    assert (found and str(found.destination)) == expected


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        *((entry, "a.b.test", True) for entry in ("*", "B.test", ".b.test", "*.b.test", "x, a.b.test:443")),
        *((entry, "ab.test", False) for entry in ("b.test", "ab.test:80", "10.0.0.0/8", ",", "<local>")),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("fd00::1", "fd00::1", True),
        ("[fd00::1]:443", "fd00::1", True),
        ("2.3", "10.1.2.3", False),
        ("", "app.localhost", True),
    ],
)
def test_no_proxy_is_honoured(no_proxy, host, is_direct):
    env = {"ALL_PROXY": "proxy.test:1", "NO_PROXY": no_proxy}
    assert (user_proxy(env, "https", Destination(host, 443)) is None) == is_direct


@pytest.mark.parametrize("value", ["http://me:hunter2@", "http://me:hunter2/x@proxy.test", "ftp://me:hunter2@a.test"])
def test_a_malformed_proxy_is_named_without_its_password(value):
    with pytest.raises(ValueError, match="https_proxy is not valid") as caught:
        user_proxy({"https_proxy": value}, "https", Destination("a.test", 443))
    assert "hunter2" not in str(caught.value)


def test_variables_replace_the_users_proxy_settings_and_keep_their_others():
    env = {
        "No_Proxy": ".corp.test",
        "API_PROXY": "http://localhost:8000",
        "UV_HTTP_TIMEOUT": "5",
        "GRADLE_OPTS": "-Xmx1g -Dhttps.proxyPassword=hunter2",
    }
    inside = env | command_variables(env, 1234, "")
    assert inside["No_Proxy"] == inside["no_proxy"] and "localhost" in inside["no_proxy"]
    assert (inside["API_PROXY"], inside["UV_HTTP_TIMEOUT"]) == ("http://localhost:8000", "5")
    assert inside["GRADLE_OPTS"].startswith("-Xmx1g -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=1234")


def test_a_registrys_hosts_form_a_group_with_no_lookalike_or_upload_host():
    assert group_of("files.pythonhosted.org") == ("PyPI", ("pypi.org", "files.pythonhosted.org"))
    for host in ("upload.pypi.org", "pypi.org.evil.test", "crates.io", "github.com", "storage.googleapis.com"):
        assert group_of(host) is None
