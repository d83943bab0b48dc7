import pytest
from support import warm
from support.installed import COMMAND

from pycoded.errors import ConfigError
from pycoded.workspace.diagnostics.servers.table import KINDS, find_programs, read_table


@pytest.fixture
def install(project):
    def install(*paths):
        for path in paths:
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_text("#!/bin/sh\n")
            (project / path).chmod(0o755)

    return install


def found(project, kinds=KINDS):
    programs = find_programs(kinds, project, {"PATH": f"{project}/global:."})
    return {kind.name: program.removeprefix(f"{project}/") for kind, program in programs}


def test_the_projects_own_server_comes_first_and_one_runs_for_each_job(project, install, make):
    install("global/ruff", "global/ty", ".venv/bin/basedpyright-langserver", "gopls")
    make({".venv/pyvenv.cfg": ""})
    assert found(project) == {"basedpyright": ".venv/bin/basedpyright-langserver", "ruff": "global/ruff"}


@pytest.mark.parametrize(("version", "name"), [("5.9.2", "typescript-language-server"), ("7.0.1", "tsc")])
def test_tsc_serves_only_from_version_seven(version, name, project, install, make):
    install("node_modules/.bin/tsc", "global/typescript-language-server")
    make({"node_modules/typescript/package.json": f'{{"version": "{version}"}}'})
    assert list(found(project)) == [name]


def test_what_would_download_or_is_only_a_proxy_is_passed_over(project, install):
    install("global/pyright-langserver", "global/rustup")
    (project / "global/rust-analyzer").symlink_to("rustup")
    assert found(project) == {}


def test_the_config_adds_changes_and_turns_off_servers(configure, project, install):
    install("global/ty", "global/ruff", "global/basedpyright-langserver", "tools/zls")
    table = read_table(configure("{TY: Off, ruff: false, Zig: {Command: ./tools/zls -v, files: '*.ZIG, zon'}}"))
    assert found(project, table.kinds) == {"basedpyright": "global/basedpyright-langserver", "zig": "tools/zls"}
    assert table.kinds[-1].languages == {".zig": "zig", ".zon": "zon"}
    assert read_table(configure("off")).kinds == ()


@pytest.mark.parametrize(
    "text", ["[ruff]", "{ruff: maybe}", "{x: {comand: x}}", "{x: {timeout: 0}}", '{x: {command: "\'"}}']
)
def test_a_wrong_entry_is_named(text, configure):
    with pytest.raises(ConfigError, match="language_servers"):
        configure(text)


def test_doctor_lists_servers_and_their_problems(configure, project, install, make):
    install(".venv/bin/ty")
    make({".venv/pyvenv.cfg": ""})
    configure("{gopls: off, rufff: off, zig: {command: no-such-zls, files: zig}}")
    report = " ".join(warm.run([COMMAND, "doctor"], cwd=project).stdout.split())
    assert "ty for .py .pyi: " in report
    assert "turned off: gopls" in report
    assert "rufff needs `command` and `files`" in report
    assert "language server zig is not there" in report
