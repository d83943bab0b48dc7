"""What a model is told about writing programs."""

MODULES = "json re math collections itertools functools hashlib fnmatch os.path"

RULES = f"""\
Programs are Python. Call tools as codemode.call_tool("workspace.read_file", path="a.py"), with no await; \
a failure is the value {{"error": message}}, so check it. You get back the last expression (or a top-level return) \
and what you print. Variables do not outlast a program. Quote file text and commands as r'''…'''.
Only tools reach files, processes and the network. Importable: {MODULES}. Missing: yield, del, method decorators, \
exception subclasses, methods as values (key=d.get), a function as re.sub's replacement.
A file counts as read after read_file(s), not a search, until a command changes it. Pass next_offset as offset \
until it is None.
Also codemode.search_tools(query) and .get_tool_interface(name)."""
