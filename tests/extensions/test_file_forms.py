"""Files as people save them mean what their clean forms mean."""

from threading import Event
from unicodedata import normalize

import pytest
from support.forms import forms, save
from support.workspaces import open_workspace

from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.agent.permissions.rules import Rule
from pycoded.errors import ToolError
from pycoded.extensions.commands import CommandCatalog
from pycoded.extensions.markdown_commands import MarkdownCommands
from pycoded.extensions.skills import SkillCatalog
from pycoded.external.declarations import Declarations


def skills_in(project, fields):
    save(project / ".rubycoded/skills/a.md", f"---\nname: a\nmodes: agent\n{fields}\n---\nBody")
    catalog = SkillCatalog(project)
    catalog.reload()
    return catalog


def declared(project, text, name="tools.yaml"):
    declarations = Declarations()
    declarations.read(save(project / name, text), project)
    return declarations


@pytest.fixture
def workspace(project):
    with open_workspace(project) as workspace:
        yield workspace


def edit(workspace, path, old, new):
    workspace.files.read(path, 1, 100, 10_000, Event())
    workspace.files.edit(path, old, new)
    workspace.apply(workspace.staging.close())


@forms
def test_a_command_is_found_by_the_name_that_a_keyboard_types(form, project):
    text = "---\nCommand: /Résumé\nDESCRIPTION: Use for: 要約\n---\nSum up $ARGUMENTS\n"
    save(project / ".ruby_coded/commands" / normalize("NFD", "Résumé.MD"), form(text))
    catalog, sent = CommandCatalog(), []
    MarkdownCommands(project, catalog, print, sent.append).reload()

    command = catalog.find("/résumé")
    command.handler("this")

    assert (command.description, sent) == ("Use for: 要約", ["Sum up this"])


@forms
def test_a_skill_is_chosen_by_its_tag(form, project):
    text = "---\nName: Menu\nDescription: Меню\nModes: [Agent]\nTags: [Café]\nPriority: 2\n---\nServe.\n"
    save(project / ".rubycoded/skills/menu.Md", form(text))
    catalog = skills_in(project, "description: Another")

    (section,) = catalog.sections(RuntimeMode.AGENT, "Open the CAFÉ")

    assert section.startswith("## Menu\nМеню\n") and catalog.in_order()[0].priority == 2


@pytest.mark.parametrize(
    "text",
    [
        "404",
        "1.10",
        "No",
        "12:30",
        "[WIP] Tidy",
        '"Quick" look',
        "*All* files",
        "@me: `x`",
        "100% sure",
        "- one",
        "C# tips:",
        "It's for issue #12",
    ],
)
def test_a_description_is_the_text_that_was_written(text, project):
    catalog = skills_in(project, f"description: {text}\nargument-hint: [file] [line]\ntags: [404, on, 3.10]")
    (skill,) = catalog.in_order()
    assert (skill.description, skill.cues) == (text, ["404", "on", "3.10"])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("description: one\ndescription: two", "line 5 repeats"),
        ("description: one\nDescription: two", "twice"),
        ("description: d\ntags:\n\t- a", "tab"),
    ],
)
def test_unclear_front_matter_is_refused_with_its_cause(fields, cause, project):
    (problem,) = skills_in(project, fields).loaded.invalid
    assert cause in problem


@forms
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tools.yaml", "MCPServers:\n  shop:\n    Command: serve\n    Args: [漢字]\n"),
        ("Tools.JSON", '{\n\t"mcpservers": {"shop": {\n"COMMAND": "serve", "args": ["漢字"]}}}\n'),
    ],
    ids=["yaml", "json"],
)
def test_a_tools_file_declares_the_same_source(form, name, text, project):
    declarations = declared(project, form(text), name)
    assert not declarations.problems
    assert [(each.name, each.settings) for each in declarations.sources] == [
        ("shop", {"command": "serve", "args": ["漢字"]})
    ]


def test_a_program_gets_its_arguments_and_variables_as_written(project):
    text = "mcpServers: {a: {command: x, disabled: no, args: [3.10, 22:22, 8080], env: {PIN: 0123, TLS: off}}}"
    (source,) = declared(project, text).sources
    assert source.settings == {"command": "x", "args": ["3.10", "22:22", "8080"], "env": {"PIN": "0123", "TLS": "off"}}
    assert not source.is_disabled


@pytest.mark.parametrize("again", ["mcpServers", "MCPSERVERS"])
def test_a_section_pasted_twice_is_reported(again, project):
    assert declared(project, f"mcpServers: {{a: {{command: x}}}}\n{again}: {{b: {{command: y}}}}").problems


@forms
def test_an_edit_changes_only_its_own_bytes(form, workspace, project):
    path = save(project / "menu.py", form("# déjà vu, 漢字\nname = 'café'\nprice = 1\n"))
    edit(workspace, "menu.py", "'café'", "'tea'")
    assert path.read_bytes() == form("# déjà vu, 漢字\nname = 'tea'\nprice = 1\n").encode()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=repr)
def test_new_lines_end_as_the_files_own_do(ending, workspace, project):
    path = save(project / "a.txt", ending.join("abc") + ending)
    edit(workspace, "a.txt", "a\nb", "a\nx\nb")
    workspace.files.append("a.txt", "d\n", path.stat().st_size)
    workspace.apply(workspace.staging.close())
    assert path.read_bytes() == (ending.join("axbcd") + ending).encode()


@pytest.mark.parametrize(("saved", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_name_is_found_however_its_accents_are_composed(saved, typed, workspace, project):
    name = "études/한글.txt"
    path = save(project / normalize(saved, name), "old")

    edit(workspace, normalize(typed, name), "old", "new")

    assert path.read_text() == "new"
    with pytest.raises(ToolError, match="already exists"):
        workspace.files.create(normalize(typed, name), "a twin")
    assert Rule.parse("deny", normalize(typed, "path Études/")).covers_path(normalize(saved, name))


@pytest.mark.parametrize("entry", ["command git commit -m ''", "command echo 'a\tb'"])
def test_a_rule_is_saved_as_it_was_given(entry):
    assert str(Rule.parse("allow", entry)) == entry
