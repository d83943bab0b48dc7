"""Any text is parsed or refused, in a time that grows with its length. FUZZ_INPUTS=50000 makes a long run."""

import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
from support.caps import CAPS
from tests.soak.parsers import PARSERS

INPUTS = int(os.environ.get("FUZZ_INPUTS", "300"))


@pytest.mark.parametrize("name", PARSERS)
def test_any_text_is_parsed_or_refused(name):
    parser, random, accepted = PARSERS[name], Random(name), 0
    for _ in range(INPUTS):
        text = parser.sample(random)
        try:
            accepted += parser.attempt(text)
        except Exception as error:
            error.add_note(f"The text: {text!r}")
            raise
    assert accepted > INPUTS // 50, "the samples hardly get past the first check"


def test_long_repetitive_text_stays_within_the_caps():
    """Each of these would take minutes, or gigabytes, in quadratic time or space."""
    code = r"""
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
"""
    argv = ["sh", "-c", f'{CAPS}; exec "$@"', "-", sys.executable, "-c", code]
    subprocess.run(argv, cwd=Path(__file__).parents[2], check=True)
