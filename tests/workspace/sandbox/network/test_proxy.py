"""The proxy, served on the real loopback. Names are answered by a stand-in for the user's proxy, or by `dns`."""

import base64
import os
import random
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
import trustme
from support.web import Site, free_port, read_all, wait_until

from pycoded.workspace.sandbox.network import connections, messages, proxy
from pycoded.workspace.sandbox.network.network import Destination, Network


class Gate:
    """A Network, with a user who grants the hosts in `granted`."""

    def __init__(self, env, granted):
        self.granted, self.asked = set(granted), []
        self.answering = threading.Event()
        self.answering.set()
        self.network = Network(env, self.may_reach, print)
        self.port = self.network.serve_on_real_loopback()
        login = urlsplit(self.network.variables["http_proxy"]).netloc.partition("@")[0]
        self.login = f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n"

    def may_reach(self, destination):
        self.asked.append(destination)
        self.answering.wait()
        return destination.host in self.granted

    def head(self, line, headers=""):
        return f"{line} HTTP/1.1\r\nHost: ignored.test\r\n{self.login}{headers}\r\n".encode()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), 30)

    def send(self, data):
        with self.connect() as client:
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)
            return read_all(client)

    def get(self, url):
        return self.send(self.head(f"GET {url}"))

    def tunnel(self, target):
        return self.send(self.head(f"CONNECT {target}") + b"GET /inner HTTP/1.1\r\n\r\n")


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """Stands in for the resolver, which these tests must never reach. `looked_up` lists what it was asked."""
    real = socket.getaddrinfo

    def resolve(host, port, *args, **options):
        if host != "127.0.0.1":
            resolve.looked_up.append(host)
        if not (addresses := resolve.names.get(host)):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [entry for address in addresses for entry in real(address, port, *args, **options)]

    resolve.names, resolve.looked_up = {"127.0.0.1": ["127.0.0.1"]}, []
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return resolve


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def open_gate():
    with ExitStack() as stack:

        def open_gate(*granted, **env):
            gate = Gate(env, granted)
            stack.enter_context(closing(gate.network))
            stack.callback(gate.answering.set)
            return gate

        yield open_gate


@pytest.fixture
def gate(open_gate, site):
    """Grants good.test, and has `site` as the user's proxy."""
    return open_gate("good.test", ALL_PROXY=site.url)


def test_a_granted_host_is_reached_plainly_and_through_a_tunnel(gate, site):
    assert gate.get("http://good.test/a?b=c").endswith(b"hello")
    assert gate.tunnel("good.test:443").endswith(b"hello")
    assert [seen.target for seen in site.seen] == ["http://good.test/a?b=c", "good.test:443", "/inner"]
    assert gate.asked == [Destination("good.test", 80), Destination("good.test", 443)]


def test_a_refused_host_gets_a_403_that_says_why_and_is_never_resolved(open_gate, dns):
    gate, began = open_gate(), time.monotonic()
    for answer in (gate.tunnel("bad.test:443"), gate.get("http://bad.test:443/")):
        assert answer.startswith(b"HTTP/1.1 403 Refused by pycoded's sandbox: bad.test:443 was not granted.\r\n")
    assert not dns.looked_up
    assert gate.network.refusals_since(began) == [Destination("bad.test", 443)]
    assert not gate.network.refusals_since(time.monotonic())


def test_a_refused_upload_still_sees_its_refusal(gate):
    head = gate.head("POST http://bad.test/", "Content-Length: 8000000\r\n")
    assert gate.send(head + bytes(8_000_000)).startswith(b"HTTP/1.1 403")


def test_a_question_that_fails_is_a_refusal(gate):
    gate.granted = None
    assert gate.get("http://good.test/").startswith(b"HTTP/1.1 403")


def test_connections_wait_for_one_question_while_other_hosts_are_asked_about(gate, site):
    gate.answering.clear()
    with ThreadPoolExecutor(9) as pool:
        waiting = [pool.submit(gate.get, "http://good.test/") for _ in range(8)]
        other = pool.submit(gate.get, "http://bad.test/")
        wait_until(lambda: len(gate.asked) >= 2)
        time.sleep(0.2)
        assert sorted(gate.asked) == [Destination("bad.test", 80), Destination("good.test", 80)]
        assert not site.seen
        held = gate.network.seconds_held
        gate.answering.set()
    assert all(answer.result().endswith(b"hello") for answer in waiting)
    assert b" 403 " in other.result()
    assert gate.network.seconds_held == gate.network.seconds_held > held > 0


@pytest.mark.parametrize("spelling", ["GOOD.Test", "good.test.", "user:word@good.test:80", "bad.test@good.test"])
def test_a_host_is_asked_about_and_passed_on_in_one_spelling(gate, site, spelling):
    gate.get(f"http://{spelling}")
    assert gate.asked == [Destination("good.test", 80)]
    assert (site.seen[0].target, site.seen[0].headers["Host"]) == ("http://good.test/", "good.test")


def test_a_name_that_leads_to_a_local_address_needs_a_second_grant(open_gate, site, dns):
    dns.names["good.test"] = ["::ffff:127.0.0.1"]
    gate = open_gate("good.test")
    refusal = gate.get(f"http://good.test:{site.port}/")
    assert f"127.0.0.1:{site.port}, a local address that good.test leads to, was not granted".encode() in refusal
    assert gate.asked == [Destination("good.test", site.port), Destination("127.0.0.1", site.port, "good.test")]
    assert not site.seen

    gate.granted.add("127.0.0.1")
    assert gate.get(f"http://good.test:{site.port}/page").endswith(b"hello")
    assert site.seen[0].target == "/page"
    assert dns.looked_up == ["good.test", "good.test"]  # once for each connection


@pytest.mark.parametrize("spelling", ["127.0.0.1", "2130706433", "0x7f.1", "[::ffff:7f00:1]"])
def test_a_local_address_in_any_spelling_is_one_question_marked_as_local(gate, site, spelling):
    gate.granted.add("127.0.0.1")
    assert gate.get(f"http://{spelling}:{site.port}/").endswith(b"hello")
    assert gate.asked == [Destination("127.0.0.1", site.port, "127.0.0.1")]
    assert site.seen[0].target == "/"  # not by way of the user's proxy


def test_a_host_that_cannot_be_reached_gets_a_502_that_says_why(open_gate):
    gate = open_gate("good.test", "127.0.0.1")
    assert b"502 pycoded cannot reach good.test:80: Name or service not known" in gate.get("http://good.test/")
    assert b"Connection refused" in gate.tunnel(f"127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ("Content-Length: 4\r\n", b"data"),
        ("Transfer-Encoding: chunked\r\n", b"4\r\ndata\r\n0\r\n\r\n"),
        ("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n", b"4\r\ndata\r\n0\r\n\r\n"),
        ("Content-Length: 4\r\nConnection: keep-alive, Upgrade\r\nUpgrade: h2c\r\n", b"data"),
    ],
)
@pytest.mark.parametrize("pipelined", [True, False])
def test_a_kept_alive_connection_carries_no_second_request(gate, site, headers, body, pipelined):
    second = gate.head("GET http://bad.test/")
    with gate.connect() as client:
        client.sendall(gate.head("POST http://good.test/", headers) + body + (second if pipelined else b""))
        answer = b""
        while not answer.endswith(b"hello"):
            answer += client.recv(4096)
        client.sendall(second)
        client.shutdown(socket.SHUT_WR)
        assert not read_all(client)
    assert b"Connection: close" in answer and b"keep-alive" not in answer
    assert [(seen.target, seen.body) for seen in site.seen] == [("http://good.test/", b"data")]
    assert "Upgrade" not in site.seen[0].headers


def test_an_upload_that_waits_for_leave_to_continue_gets_it(gate, site):
    with gate.connect() as client:
        client.sendall(gate.head("POST http://good.test/", "Content-Length: 4\r\nExpect: 100-continue\r\n"))
        assert client.recv(4096).startswith(b"HTTP/1.1 100")
        client.sendall(b"data")
        client.shutdown(socket.SHUT_WR)
        assert b"Connection: close" in read_all(client)
    assert site.seen[0].body == b"data"


def test_the_server_learns_that_a_client_speaks_only_http_1_0(open_gate):
    gate = open_gate("127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server, gate.connect() as client:
        client.sendall(f"GET http://127.0.0.1:{server.getsockname()[1]}/ HTTP/1.0\r\n{gate.login}\r\n".encode())
        with server.accept()[0] as connection:
            assert connection.recv(4096).startswith(b"GET / HTTP/1.0\r\n")


def test_large_bodies_pass_whole_in_both_directions(gate, site):
    site.pages["/big"] = data = random.Random(1).randbytes(20_000_000)
    length = f"Content-Length: {len(data)}\r\n"
    assert gate.send(gate.head("POST http://good.test/big", length) + data).endswith(data)
    assert gate.send(gate.head("CONNECT good.test:443") + gate.head("POST /big", length) + data).endswith(data)
    assert site.seen[0].body == site.seen[2].body == data


@pytest.mark.parametrize(
    "line",
    [
        *("GET /", "GET https://good.test/", "GET http:///", "GET http://good.test:99999/", "GET http://a..b/"),
        *("GET http://good.test\\.bad.test/", "GET http://good.test%2f/", "GET http://\x1b[2J/", "GET http://é.test/"),
        *("CONNECT good.test", "CONNECT good.test:0", "CONNECT ::1:443", "CONNECT a@good.test:443", "\x16\x03\x01"),
        pytest.param("GET http://good.test/" + "a" * 200_000, id="too long"),
    ],
)
def test_a_malformed_request_gets_a_400_and_no_question(gate, line):
    answer = gate.send(gate.head(line))
    assert answer.startswith(b"HTTP/1.1 400 The sandbox's proxy cannot read the request")
    assert answer.isascii() and b"\x1b" not in answer
    assert not gate.asked


def test_on_the_real_loopback_the_proxy_serves_only_those_who_have_its_password(gate):
    gate.login = ""
    assert gate.get("http://good.test/").startswith(b"HTTP/1.1 407")
    assert not gate.asked


def test_the_users_proxy_gets_its_credentials_and_commands_never_see_them(open_gate, site):
    theirs = f"http://me:p%40ssword@127.0.0.1:{site.port}"
    env = dict.fromkeys(("http_proxy", "HTTPS_PROXY", "FTP_PROXY", "NPM_CONFIG_PROXY", "MY_COPY"), theirs)
    gate = open_gate("good.test", **env)
    answers = gate.get("http://good.test/") + gate.tunnel("good.test:443")
    expected = "Basic " + base64.b64encode(b"me:p@ssword").decode()
    assert [seen.headers.get("Proxy-Authorization") for seen in site.seen] == [expected, expected, None]
    assert "ssword" not in f"{env | gate.network.variables} {answers}"


def test_a_server_is_not_sent_the_password_of_our_proxy(gate, site):
    gate.granted.add("127.0.0.1")
    gate.get(site.url)
    assert "Proxy-Authorization" not in site.seen[0].headers


def test_trouble_with_the_users_proxy_is_named(open_gate, gate, site):
    site.tunnel_status = 407
    assert b"502 The user's own proxy answered 407 for good.test:443" in gate.tunnel("good.test:443")
    gone = open_gate("good.test", https_proxy=f"me:word@127.0.0.1:{free_port()}")
    assert b"cannot reach the user's proxy at 127.0.0.1" in gone.tunnel("good.test:443")
    socks = open_gate("good.test", ALL_PROXY="socks5h://me:word@127.0.0.1:1").tunnel("good.test:443")
    assert b"ALL_PROXY is a SOCKS proxy" in socks and b"word" not in socks


def test_a_users_proxy_that_speaks_tls_is_verified_and_used(open_gate, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Site(tls=tls) as site:
        site.pages["/inner"] = data = random.Random(2).randbytes(5_000_000)
        url = f"https://127.0.0.1:{site.port}"
        assert b"certificate verify failed" in open_gate("good.test", ALL_PROXY=url).tunnel("good.test:443")
        gate = open_gate("good.test", ALL_PROXY=url, SSL_CERT_FILE=str(tmp_path / "ca.pem"))
        assert gate.tunnel("good.test:443").endswith(data)
        assert gate.get("http://good.test/inner").endswith(data)


def test_a_client_that_says_nothing_and_a_tunnel_that_stays_idle_are_closed(gate, monkeypatch):
    monkeypatch.setattr(messages, "HEAD_SECONDS", 0.05)
    with gate.connect() as silent:
        assert read_all(silent) == b""
    monkeypatch.setattr(messages, "HEAD_SECONDS", 60)
    monkeypatch.setattr(proxy, "IDLE_SECONDS", 0.5)
    with gate.connect() as idle:
        idle.sendall(gate.head("CONNECT good.test:443"))
        assert read_all(idle) == b"HTTP/1.1 200 Connection established\r\n\r\n"


def test_connections_past_the_limit_wait_for_their_turn(open_gate, site, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 2)
    gate = open_gate("good.test", ALL_PROXY=site.url)
    with gate.connect() as first, gate.connect(), ThreadPoolExecutor(1) as pool:
        third = pool.submit(gate.get, "http://good.test/")
        time.sleep(0.2)
        assert not gate.asked
        first.close()
        assert third.result().endswith(b"hello")


def test_closing_cuts_connections_and_leaves_no_thread(open_gate, site):
    before = set(threading.enumerate())
    gate = open_gate("good.test", ALL_PROXY=site.url)
    with gate.connect() as client:
        client.sendall(gate.head("CONNECT good.test:443"))
        assert b" 200 " in client.recv(4096)
        gate.network.close()
        assert read_all(client) == b""
    wait_until(lambda: set(threading.enumerate()) <= before)
    with pytest.raises(ConnectionRefusedError):
        gate.connect()


@pytest.mark.parametrize("command", [["curl", "-sS"], ["git", "ls-remote"]])
def test_real_tools_follow_the_variables_and_show_the_refusal(gate, command):
    def run(url):
        env = os.environ | gate.network.variables
        return subprocess.run([*command, url], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout

    assert b"403" in run("https://bad.test/")
    assert b"bad.test:80 was not granted" in run("http://bad.test/")
