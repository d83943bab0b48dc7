"""A real llama.cpp server with a small model, both fetched on first use."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

WINDOW = 2048
ALIAS = "smol"
START_SECONDS = 120


def find_server(cache):
    if found := shutil.which("llama-server"):
        return Path(found)
    prefix = cache / "llama.cpp"
    program = prefix / "bin" / "llama-server"
    if not program.exists():
        assert shutil.which("micromamba"), "Put llama.cpp's llama-server on PATH, or micromamba to fetch it."
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", "--yes", "--prefix", prefix, *channel, "llama.cpp=*=cpu*"], check=True)
    return program


def find_model(cache, name):
    target = cache / f"{name.replace('/', '--')}.gguf"
    if not target.exists():
        # These need the `live` dependency group, which ordinary test runs do not have.
        from huggingface_hub import snapshot_download

        from support import gguf_export

        source = snapshot_download(name, allow_patterns=gguf_export.FILES, cache_dir=cache / "hub")
        partial = target.with_suffix(".partial")
        gguf_export.export(Path(source), partial)
        partial.replace(target)
    return target


def quantized(program, model):
    target = model.with_suffix(".Q4_0.gguf")
    if not target.exists():
        partial = target.with_suffix(".partial")
        argv = [program.with_name("llama-quantize"), model, partial, "Q4_0"]
        subprocess.run(argv, check=True, capture_output=True)
        partial.replace(target)
    return target


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_ready(origin):
    with suppress(httpx.TransportError):
        return httpx.get(f"{origin}/health", trust_env=False).is_success
    return False


@contextmanager
def serve(program, model, template, log, window=WINDOW, extra=()):
    """Yields the server's base URL."""
    port = free_port()
    origin = f"http://127.0.0.1:{port}"
    options = f"--host 127.0.0.1 --port {port} --ctx-size {window} --parallel 1 --temp 0 --alias {ALIAS} --jinja"
    argv = [program, "--model", model, "--chat-template-file", template, *options.split(), *extra]
    with log.open("wb") as output, subprocess.Popen(argv, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_ready(origin):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text(errors="replace")
                time.sleep(0.1)
            yield f"{origin}/v1"
        finally:
            process.kill()
