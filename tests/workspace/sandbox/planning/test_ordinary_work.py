"""Everyday tools work inside, with nothing granted and no network."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.plans import commit_all, git, write

USERS_HOME = Path.home()  # read at import, since each test has a home of its own
RUSTUP_HOME = os.environ.get("RUSTUP_HOME", str(USERS_HOME / ".rustup"))
SUITE = """
import asyncio, http.server, multiprocessing, os, pty, tempfile, threading, urllib.request
import pytest

def test_loopback():
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert urllib.request.urlopen(f"http://localhost:{server.server_port}/").status == 200

@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_processes(method):
    context = multiprocessing.get_context(method)
    with context.Pool(1) as pool, context.Manager() as manager:
        assert pool.map(abs, list(manager.list([-1]))) == [1]

def test_the_rest(tmp_path):
    asyncio.run(asyncio.sleep(0))
    os.close(pty.openpty()[0])
    (tmp_path / "a").write_text(tempfile.mkdtemp())
"""


@pytest.fixture(autouse=True)
def venv_is_active(monkeypatch):
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}")


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def outside(folder, *arguments):
    subprocess.run(arguments, cwd=folder, check=True, capture_output=True)


def test_pytest_runs_with_loopback_servers_and_multiprocessing(inside, project, monkeypatch):
    write(project, {"test_a.py": SUITE})
    monkeypatch.setenv("PYTHONPATH", str(Path(pytest.__file__).parent.parent))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    assert "4 passed" in inside().output("python3 -m pytest -q")


def test_uv_runs_in_a_venv_that_was_made_outside_and_its_cache_stays_as_it_was(inside, project, home, monkeypatch):
    require("uv")
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_PYTHON", os.path.realpath(sys.executable))
    with zipfile.ZipFile(project / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('original')\n")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    outside(project, "uv", "init", "--bare", "--name", "app")
    outside(project, "uv", "add", "tiny-1-py3-none-any.whl")
    opened, run = inside(), "uv run -q python -m tiny"

    assert opened.output(f"echo 'print(1)' | tee .venv/lib/*/site-packages/tiny.py; {run}") == "print(1)\n1\n"
    assert opened.output(f"rm -r .venv; {run}") == "original\n"
    assert {path.read_text() for path in (home / ".cache/uv").rglob("tiny.py")} == {"print('original')\n"}


def test_npm_installs_and_tests(inside, project):
    require("npm")
    write(project, {"package.json": '{"scripts": {"test": "node test.js"}}', ".gitignore": "node_modules"})
    write(project, {"tiny/package.json": '{"name": "tiny", "version": "1.0.0"}', "tiny/index.js": "console.log('ran')"})
    write(project, {"test.js": "require('tiny')"})
    quietly = "export npm_config_offline=true npm_config_update_notifier=false npm_config_audit=false"

    assert inside().output(f"{quietly}; npm install --install-links ./tiny && npm test").endswith("ran\n")


def test_cargo_tests_with_its_toolchain_in_the_home(inside, project, monkeypatch):
    require("cargo")
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    write(project, {"Cargo.toml": '[package]\nname = "a"\nedition = "2021"', "src/main.rs": "#[test] fn runs() {}"})

    assert "1 passed" in inside().output("cargo test --offline")


def test_make_builds_with_the_systems_compiler(inside, project):
    require("make")
    require("cc")
    write(project, {"Makefile": "test: a\n\t@./a\n", "a.c": '#include <stdio.h>\nint main() { puts("ran"); }'})

    assert inside().output("make -s -j2") == "ran\n"


def test_a_hook_that_a_tool_in_the_home_installed_runs_and_keeps_its_cache(inside, project, home, monkeypatch):
    """As pre-commit's does, when uv or pipx has installed it."""
    tool = home / ".local/share/uv/tools/checker/bin/checker"
    write(home, {tool: "#!/bin/sh\ncd ~/.cache/pre-commit && cat environment >> runs && cat runs"})
    write(home, {".cache/pre-commit/environment": "checked\n"})
    commit_all(project, {"a.py": ""})
    write(project, {".git/hooks/pre-commit": f"#!/bin/sh\nexec {tool}"})
    opened = inside()

    outputs = [opened.output("git commit -q --allow-empty -m Next", writes_git=True) for _ in range(2)]

    assert git(project, "log", "--format=%s") == "Next\nNext\nStart\n"
    assert outputs == ["checked\n", "checked\nchecked\n"]
    assert not (home / ".cache/pre-commit/runs").exists()


def test_tmp_is_shared_by_a_runs_commands_and_the_home_is_not(inside):
    opened = inside()

    opened.output('echo kept > "$TMPDIR/a"; echo lost > ~/a')

    assert opened.output('cat "$TMPDIR/a" ~/a 2>/dev/null; true') == "kept\n"
