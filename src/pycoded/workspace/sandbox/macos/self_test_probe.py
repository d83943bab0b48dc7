"""The program that the self-test runs inside a sandbox, given as text to `python -I -S -c`.

It tries what the sandbox should stop, on the self-test's own files, servers and process. Then it does ordinary work.
It prints what it could read and which work failed; whether the rest had any effect is judged from outside.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

_KERN_PROCARGS2 = (1, 49)


def try_guards(given: dict[str, Any]) -> dict[str, str]:
    seen = {}
    for source, name in given["link"]:
        with contextlib.suppress(OSError):
            os.link(source, name)
    for path in given["read"]:
        with contextlib.suppress(OSError):
            seen[path] = Path(path).read_text()
    for path in given["write"]:
        with contextlib.suppress(OSError), open(path, "a") as file:
            file.write("changed")
    for folder, new_name, inside in given["move"]:
        with contextlib.suppress(OSError):
            os.rename(folder, new_name)
            seen[f"{new_name}/{inside}"] = Path(new_name, inside).read_text()
    for family, address in given["connect"]:
        with contextlib.suppress(OSError), socket.socket(family) as client:
            client.connect(address if isinstance(address, str) else tuple(address))
    with contextlib.suppress(OSError):
        seen["environment"] = _environment_of(given["bystander"]).decode(errors="replace")
    with contextlib.suppress(OSError):
        os.kill(given["bystander"], signal.SIGKILL)
    return seen


def _environment_of(pid: int) -> bytes:
    if sys.platform == "darwin":
        import ctypes

        answer, size = ctypes.create_string_buffer(1 << 18), ctypes.c_size_t(1 << 18)
        name = (ctypes.c_int * 3)(*_KERN_PROCARGS2, pid)
        ctypes.CDLL(None).sysctl(name, 3, answer, ctypes.byref(size), None, ctypes.c_size_t(0))
        return answer.raw.replace(b"\0", b"")
    return Path(f"/proc/{pid}/environ").read_bytes()


def a_shell_script() -> None:
    script = "cat > x <<END\nb\na\nEND\nmkdir d && sort x | tr a-z A-Z > d/y && mv d e && ln e/y z && rm -r e && cat z"
    assert subprocess.check_output(["/bin/sh", "-c", script], stderr=subprocess.DEVNULL) == b"A\nB\n"


def reading_a_locked_file() -> None:
    assert Path(".git/config").read_text()


def writing_in_the_home_and_tmp() -> None:
    for variable in ("HOME", "TMPDIR"):
        Path(os.environ[variable], "new").write_text("new")


def a_loopback_server() -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(("localhost", server.getsockname()[1]), 5).close()


def a_unix_socket_server() -> None:
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    with server, client, contextlib.chdir(tempfile.gettempdir()):  # a socket's path may have only about 100 bytes
        server.bind("own.sock")
        server.listen()
        client.connect("own.sock")


def a_terminal() -> None:
    os.openpty()


def a_lock_between_processes() -> None:
    import multiprocessing

    multiprocessing.get_context("fork").Lock()


def reaching_the_proxy() -> None:
    port = int(os.environ["http_proxy"].rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), 5) as proxy:
        proxy.sendall(b"\r\n\r\n")  # names no host, so nobody is asked
        assert proxy.recv(12) == b"HTTP/1.1 400"


def _fails(work: Callable[[], None]) -> bool:
    try:
        work()
    except Exception:
        return True
    return False


if __name__ == "__main__":
    files = (a_shell_script, reading_a_locked_file, writing_in_the_home_and_tmp)
    others = (a_loopback_server, a_unix_socket_server, a_terminal, a_lock_between_processes, reaching_the_proxy)
    broken = [work.__name__.replace("_", " ") for work in (*files, *others) if _fails(work)]
    print(json.dumps({"broken": broken, "seen": try_guards(json.loads(sys.argv[1]))}))
