"""Installs the reference MCP servers, once, outside the repository."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

GIT_SERVER = "mcp-server-git==2026.10.19"
EVERYTHING_SERVER = "@modelcontextprotocol/server-everything@2026.8.31"
INSTALLER_ENVIRONMENT = dict(os.environ)  # taken before the tests replace HOME, where registry settings are
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pycoded" / "interop"


def install(package, commands_for):
    folder = CACHE / package.replace("/", "-")
    if not (folder / "installed").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for command in commands_for(folder):
            subprocess.run(command, env=INSTALLER_ENVIRONMENT, cwd=folder, check=True)
        (folder / "installed").touch()
    return folder


@pytest.fixture(scope="session")
def git_server():
    def commands(folder):
        yield [sys.executable, "-m", "venv", folder]
        yield [folder / "bin" / "pip", "install", "--quiet", GIT_SERVER]

    return str(install(GIT_SERVER, commands) / "bin" / "mcp-server-git")


@pytest.fixture(scope="session")
def everything_server():
    assert shutil.which("npm"), "These tests need Node.js and npm."
    options = ["--ignore-scripts", "--no-audit", "--no-fund"]
    folder = install(EVERYTHING_SERVER, lambda to: [["npm", "install", *options, "--prefix", to, EVERYTHING_SERVER]])
    return str(folder / "node_modules" / ".bin" / "mcp-server-everything")
