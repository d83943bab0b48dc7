from support.external import MCP, write_tools


def test_folders_and_tools_files_are_found_in_another_case_or_with_yml(open_chat, project, home):
    (project / ".ruby_coded/Commands").mkdir(parents=True)
    (project / ".ruby_coded/Commands/ship.md").write_text("---\ncommand: /ship\ndescription: Ship it\n---\nGo.\n")
    write_tools(home / ".ruby_coded/Tools.yml", {"demo": MCP})
    chat = open_chat()
    chat.send("/commands list")
    assert "/ship" in chat.notices
    chat.send("/tools reload")
    chat.wait_for_notice("demo")
