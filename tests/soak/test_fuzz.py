"""Any text is parsed or refused, in a time that grows with its length."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest
from support.caps import CAPS
from tests.soak.formats import FORMATS, language_server
from tests.soak.parsers import PARSERS
from tests.soak.scale import count

from pycoded.errors import PycodedError

INPUTS = count(5000, 100)
ALL = PARSERS | FORMATS


@pytest.mark.parametrize("name", ALL)
def test_any_text_is_parsed_or_refused(name, record_property):
    parser, random, accepted = ALL[name], Random(name), 0
    for _ in range(INPUTS):
        text = parser.sample(random)
        try:
            with suppress(PycodedError):
                parser.check(text)
                accepted += 1
        except Exception as error:
            error.add_note(f"The text: {text!r}")
            raise
    assert accepted > INPUTS // 50, "the samples hardly get past the first check"
    record_property("counts", {"text given to a parser": INPUTS})


def test_long_repetitive_text_stays_within_the_caps():
    """Each of these would take minutes, or gigabytes, in quadratic time or space."""
    code = r"""
from tests.soak.formats import *
from tests.soak.parsers import *
reply('`' * 2**20 + '**FINAL' * 2**17 + '\n \t' * 2**18 + 'FINAL: a')
clarification('<option>' * 2**17 + 'go ahead' + ', ' * 2**18)
front_matter('x: 1' + ':1' * 2**17 + '.5')
edit('a\r\n\n' * 2**16)
command('env ' + '-a x ' * 13_000)
command('git ' + '-a stash ' * 7_000)
command('cargo run ' * 6_000)
command('a{' + ',' * 65_000 + "''")
Ignores().with_file('', (b'[' * 4_000 + b'\n') * 250)
markdown('> - ' * 2**16 + '\n' + '[' * 2**16 + '\n- a' * 2**14)
events('data:' + 'a' * 2**19)
for check, text in [
    (a_patch, '*** Update File: a\n' + '@@ -1 +1 @@ x\n' * 2**14 + '+a\n\n' * 2**14 + '*** ' + ' ' * 2**18),
    (a_patch, ' ' * 2**18 + 'x\n*** Add File: "' + 'a' * 2**18),
    (proxy_request, 'GET http://' + '@' * 60_000 + ' HTTP/1.1\r\nHost: a\r\n\r\n'),
    (hook_output, '{"a":' * 2**13),
    (frames, 'a\n\n' * 2**15),
    (claude_settings, '/*"\\' * 2**17 + ',' + ' ' * 2**18),
    (agent_file, '---\ndescription: ' + 'Example: ' * 2**13 + '\ntools: ' + 'a(' * 2**16 + '\n---\nx'),
    (skill_or_command, '!`' + '$1 ' * 2**15 + '\n```!' * 2**14),
    (rule_file, '---\nglobs: a' + '{' * 2**15 + '\n---\n'),
]:
    with suppress(PycodedError):
        check(text)
"""
    argv = ["sh", "-c", f'{CAPS}; exec "$@"', "-", sys.executable, "-c", code]
    subprocess.run(argv, cwd=Path(__file__).parents[2], check=True)


def test_a_position_of_zero_from_tsserver_is_taken_as_the_first():
    started = {"capabilities": {"executeCommandProvider": {"commands": ["typescript.tsserverRequest"]}}}
    error = {"start": {"line": 0, "offset": 0}, "category": "error", "text": "bad"}
    results = enumerate([started, {"body": [error]}, {"body": []}], 1)
    (found,) = language_server(json.dumps([{"id": number, "result": result} for number, result in results]))
    assert (found.line, found.column) == (1, 1)
