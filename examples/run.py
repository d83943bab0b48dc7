"""Runs the examples: `demo` on free ports, or `servers` and `examples` apart, on the usual ones."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
HOST = "127.0.0.1"
PATIENCE = 60  # seconds for a server to start, or a client to finish
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
BACKENDS = {"grpc": ("grpc", "google.protobuf"), "webrtc": ("aiortc",)}
SERVERLESS = ("mcp", "cli", "text")
# Each server's usual port, and the variables that lead its client to it.
SERVERS = {
    "http": (8080, {"UTCP_HTTP_MANUAL": "http://{host}:{port}/utcp"}),
    "sse": (8081, {"UTCP_SSE_MANUAL": "http://{host}:{port}/utcp"}),
    "streamable_http": (8082, {"UTCP_STREAM_MANUAL": "http://{host}:{port}/utcp"}),
    "websocket": (8083, {"UTCP_WEBSOCKET_URL": "ws://{host}:{port}/"}),
    "graphql": (8085, {"UTCP_GRAPHQL_URL": "http://{host}:{port}/graphql"}),
    "tcp": (9000, {"UTCP_TCP_HOST": "{host}", "UTCP_TCP_PORT": "{port}"}),
    "udp": (9001, {"UTCP_UDP_HOST": "{host}", "UTCP_UDP_PORT": "{port}"}),
    "grpc": (50051, {"UTCP_GRPC_HOST": "{host}", "UTCP_GRPC_PORT": "{port}", "UTCP_GRPC_TLS": "false"}),
    "webrtc": (8084, {"UTCP_WEBRTC_SIGNALING": "http://{host}:{port}"}),
}


def is_installed(module):
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package is missing
        return False


def choose(scope):
    """The transports to run."""
    missing = [kind for kind, modules in BACKENDS.items() if not all(map(is_installed, modules))]
    if missing and scope == "full":
        sys.exit(f"Not installed: the extra for {' and '.join(missing)}. Run `make extras`, then try again.")
    for kind in missing if scope == "installed" else ():
        print(f"skip {kind}: its extra is not installed. `make extras` installs it.")
    left_out = BACKENDS if scope == "standard" else missing
    return [kind for kind in (*SERVERS, *SERVERLESS) if kind not in left_out]


def new_socket(kind):
    return socket.socket(type=socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM)


def find_ports(kinds, usual):
    ports = {}
    with ExitStack() as held:  # all at once, so that no two are the same
        for kind in kinds:
            probe = held.enter_context(new_socket(kind))
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, usual and kind != "udp")
            try:
                probe.bind((HOST, SERVERS[kind][0] if usual else 0))
            except OSError as error:
                sys.exit(f"The {kind} server cannot have its port: {error.strerror}. `make demo` uses free ones.")
            ports[kind] = probe.getsockname()[1]
    return ports


def is_ready(kind, port):
    with new_socket(kind) as probe, suppress(OSError):
        probe.settimeout(1)
        probe.connect((HOST, port))
        if kind == "udp":
            probe.send(b"{}")
            probe.recv(2**16)
        return True
    return False


@contextmanager
def started(script, variables):
    """Yields the script's process, and a function that gives its output."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:

        def output():
            log.seek(0)
            return log.read().strip()

        command = [sys.executable, HERE / script]
        yield subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log), output


def start_servers(ports):
    with ExitStack() as stack:
        servers = {
            kind: stack.enter_context(started(f"servers/{kind}_server.py", {"PORT": str(port)}))
            for kind, port in ports.items()
        }
        deadline = time.monotonic() + PATIENCE
        for kind, (process, output) in servers.items():
            while not is_ready(kind, ports[kind]):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The {kind} server did not start.\n{output()}")
                time.sleep(0.05)


def run_clients(kinds, variables):
    scripts = {kind: f"clients/{kind}_client.py" for kind in kinds} | {"code_mode": "code_mode.py"}
    failed = []
    for name, script in scripts.items():
        with started(script, variables) as (process, output):
            with suppress(subprocess.TimeoutExpired):
                process.wait(PATIENCE)
            said = output() if process.returncode is not None else f"No answer in {PATIENCE} s."
        if process.returncode != 0:
            failed.append(name)
        print(f"{'FAIL' if name in failed else 'ok':4} {name:15} {said}", flush=True)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")
    print(f"{len(kinds)} transports and Code Mode gave the right answers.")


def stop_children():
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut this short
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    psutil.wait_procs(children, timeout=5)


def run(action, kinds):
    if action == "examples":
        run_clients(kinds, {})
        return
    ports = find_ports([kind for kind in kinds if kind in SERVERS], usual=action == "servers")
    start_servers(ports)
    if action == "servers":
        print(*(f"{kind:15} {HOST}:{port}" for kind, port in ports.items()), "Ctrl-C stops them.", sep="\n", flush=True)
        signal.pause()
    else:
        shapes = [(name, shape, port) for kind, port in ports.items() for name, shape in SERVERS[kind][1].items()]
        run_clients(kinds, {name: shape.format(host=HOST, port=port) for name, shape, port in shapes})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["demo", "servers", "examples"])
    parser.add_argument("scope", choices=["installed", "full", "standard"], nargs="?", default="installed")
    options = parser.parse_args()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        run(options.action, choose(options.scope))
    finally:
        stop_children()


if __name__ == "__main__":
    main()
