"""Keeps Python's meaning for generator expressions, which Monty runs to their end at once, as lists.

Inside `any`, `all` and `next`, one is rewritten to stop early. One that has effects, and that nothing is
sure to run to its end, is refused. The rest give the same outcome either way.
"""

import ast
import builtins
import io
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from pycoded.codemode.module import FUNCTIONS
from pycoded.codemode.source import Insertion, inserted, parse
from pycoded.tools.tool import PROGRAM_MODULE

# Goes before a rewritten program. Tools cannot be called from Monty's own lazy iterators, but can from a class.
PRELUDE = """\
class _Search:
    def __init__(self, stops_on): self.stops_on, self.is_over = stops_on, False
    def over(self, items): return _Searched(self, iter(items))
    def test(self, value):
        self.is_over = self.stops_on is None or bool(value) == self.stops_on
        return value if self.stops_on is None else self.is_over == self.stops_on
class _Searched:
    def __init__(self, search, items): self.search, self.items = search, items
    def __iter__(self): return self
    def __next__(self):
        if self.search.is_over: raise StopIteration
        return self.search, next(self.items)
"""

_STOPS_ON = {"any": True, "all": False, "next": None}  # the truth of the value that ends each; None for any value
_TAKES_ALL = {
    *("list", "tuple", "set", "frozenset", "dict", "bytes", "sorted", "sum", "min", "max", "join", "extend"),
    *("update", "union", "difference", "fromkeys", "Counter", "OrderedDict", "deque", "reduce", "fsum", "prod"),
}
_CHANGES_STATE = {"print", "append", "extend", "insert", "add", "update", "setdefault", "pop", "popleft", "remove"}
_TOOL_MODULES = {"codemode", PROGRAM_MODULE}
_EAGER = (
    "SyntaxError: This Python would run all of this generator at once, with every call in it. "
    "Write it directly inside any(), all() or next(), or use a for loop, or a list if every call is meant."
)


class EagerGeneratorError(Exception):
    """The program might do more than it would in Python."""

    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


def stopping_early(code: str) -> str:
    """If the result differs from `code`, it needs PRELUDE. No line moves."""
    if "for" not in code:
        return code
    if (tree := parse(code)) is None:
        _refuse_unparsed_generators(code)
        return code
    nodes = list(ast.walk(tree))
    if not (generators := [node for node in nodes if isinstance(node, ast.GeneratorExp)]):
        return code
    analysis = _CallAnalysis(nodes)
    searches = dict(_searches(nodes, analysis.bound))
    settled = {*searches, *_run_to_their_ends(nodes)}
    for generator in generators:
        if generator not in settled and analysis.has_effects(generator):
            raise EagerGeneratorError(_EAGER, generator.lineno)
    return inserted(code, [each for search in searches.items() for each in _insertions(*search)])


def _searches(nodes: list[ast.AST], rebound: set[str]) -> Iterator[tuple[ast.GeneratorExp, str]]:
    """Each generator that is given straight to `any`, `all` or `next`, with that name."""
    # Python 3.11 gives wrong positions inside f-strings.
    in_strings = {inner for node in nodes if isinstance(node, ast.JoinedStr) for inner in ast.walk(node)}
    for node in nodes:
        match node:
            case ast.Call(ast.Name(name), [ast.GeneratorExp() as generator, *_]) | ast.Call(
                ast.Name(name), [ast.Call(ast.Name("iter"), [ast.GeneratorExp() as generator]), *_]
            ) if name in _STOPS_ON and name not in rebound and node not in in_strings:
                yield generator, name


def _insertions(generator: ast.GeneratorExp, name: str) -> Iterator[Insertion]:
    """`any(f(x) for x in xs)` becomes `any(iter(_search.test(f(x)) for _search, x in _Search(True).over(xs)))`."""
    yield Insertion(generator, "(iter", ")")
    yield Insertion(generator.elt, "_search.test((", "))")
    for index, clause in enumerate(generator.generators):
        yield Insertion(clause.target, "(_search, (", "))")
        yield Insertion(clause.iter, "_search.over((" if index else f"_Search({_STOPS_ON[name]}).over((", "))")


def _run_to_their_ends(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments) if name in _TAKES_ALL:
                yield from arguments
            case ast.Starred(value) | ast.Assign([ast.Tuple() | ast.List()], value):
                yield value
            case ast.ListComp(generators=clauses) | ast.SetComp(generators=clauses) | ast.DictComp(generators=clauses):
                yield from (clause.iter for clause in clauses)


class _CallAnalysis:
    """Which of a program's calls may reach a tool. Scopes are ignored, and a doubt counts as a yes."""

    def __init__(self, nodes: list[ast.AST]) -> None:
        self._variables: set[str] = set()
        self._definitions: dict[str, list[ast.AST]] = defaultdict(list)
        self._imported: set[str] = set()
        self._modules = set(_TOOL_MODULES)
        for node in nodes:
            match node:
                case ast.Name(name, ast.Store()) | ast.arg(name):
                    self._variables.add(name)
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    self._definitions[name].append(node)
                case ast.ImportFrom(module, aliases) if module not in _TOOL_MODULES:
                    self._imported.update(alias.asname or alias.name for alias in aliases)
                case ast.alias(module, str(name)) | ast.Assign([ast.Name(name)], ast.Name(module)):
                    self._modules.update([name] if module in self._modules else [])
        self.bound = self._variables | self._definitions.keys()
        self._harmless: set[str] = set()  # functions whose bodies were searched already, or are queued to be

    def has_effects(self, generator: ast.GeneratorExp) -> bool:
        at_once = set(ast.walk(generator.generators[0].iter))  # Python also runs the first iterable at once
        calls = [node for node in ast.walk(generator) if isinstance(node, ast.Call) and node not in at_once]
        return any(_called_name(call) in _CHANGES_STATE for call in calls) or self._reach_a_tool(calls)

    def _reach_a_tool(self, calls: list[ast.Call]) -> bool:
        while calls:
            call = calls.pop()
            name = _called_name(call)
            if self._may_be_a_tool(call.func):
                return True
            if name not in self._harmless:
                self._harmless.add(name)
                inside = (node for definition in self._definitions.get(name, ()) for node in ast.walk(definition))
                calls += (node for node in inside if isinstance(node, ast.Call))
        return False

    def _may_be_a_tool(self, called: ast.expr) -> bool:
        match called:
            case ast.Name(name):
                is_known = name in self._definitions or name in self._imported or hasattr(builtins, name)
                return name in self._variables or not is_known
            case ast.Attribute(ast.Name(owner)) if owner in self._modules:
                return True
            case ast.Attribute(attr=name):
                return name.endswith("_file") or (name in FUNCTIONS and name != "get")
        return True


def _called_name(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _refuse_unparsed_generators(code: str) -> None:
    """Monty knows newer syntax than this Python may, such as a quote repeated inside an f-string."""
    openers: list[str] = []  # each open bracket, after the word before it
    previous = ""
    with suppress(tokenize.TokenError, SyntaxError, IndexError):
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            if token.string in ("(", "[", "{"):
                openers.append(previous + token.string)
            elif token.string in (")", "]", "}"):
                openers.pop()
            elif token.string == "for" and openers and openers[-1][-1] == "(" and openers[-1][:-1] not in _TAKES_ALL:
                raise EagerGeneratorError(
                    "SyntaxError: A program with this generator must be valid Python 3.11. "
                    "Inside an f-string's braces, use the other kind of quote and no backslash.",
                    token.start[0],
                )
            previous = token.string
