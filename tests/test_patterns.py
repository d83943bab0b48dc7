"""Patterns that are compiled at their first use."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest

import pycoded
from pycoded.patterns import compiling_late, regex

SOURCE = Path(pycoded.__file__).parent


def test_a_pattern_is_compiled_only_when_it_is_used_and_keeps_its_flags():
    regex("(")
    word = regex("[a-z]+", re.IGNORECASE)
    assert (word.findall("One two"), word.sub("x", "One two"), word.pattern) == (["One", "two"], "x x", "[a-z]+")


def test_the_functions_of_re_take_a_pattern_that_is_not_compiled_yet():
    assert re.sub(regex("[a-z]+", re.IGNORECASE), "x", "One two") == "x x"
    assert re.compile(regex("a+")).fullmatch("aa")


def test_every_pattern_in_the_source_compiles():
    checked = 0
    for file in SOURCE.rglob("*.py"):
        if "patterns import regex" not in (text := file.read_text()):
            continue
        module = import_module(".".join(file.relative_to(SOURCE.parent).with_suffix("").parts))
        for statement in ast.parse(text).body:
            for node in ast.walk(statement) if isinstance(statement, ast.Assign | ast.AnnAssign) else ():
                if isinstance(node, ast.Call) and ast.unparse(node.func) == "regex":
                    eval(ast.unparse(node), vars(module)).groups  # noqa: B018
                    checked += 1
    assert checked > 100


def test_only_the_named_library_compiles_late_and_only_for_a_while():
    library, real = {"__name__": "library.part", "re": re}, re.compile
    with compiling_late("library"):
        exec("broken, word = re.compile('('), re.compile('a+', re.I)", library)
        assert type(re.compile("a")) is re.Pattern
        assert library["word"].fullmatch("aA")
    assert re.compile is real
    with pytest.raises(re.error):
        library["broken"].match("")
