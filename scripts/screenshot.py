"""Draw a terminal capture as a PNG: tmux capture-pane -e -p -N | python scripts/screenshot.py out.png

Needs rsvg-convert and the DejaVu Sans Mono font.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterator
from html import escape

from rich.cells import cell_len
from rich.console import Console
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from rich.text import Text

FONT_SIZE = 15
WIDTH, HEIGHT, BASELINE = 9, 19, 14.5  # of a cell
MARGIN, TITLE_BAR = 14, 36


def palette(colours: str) -> TerminalTheme:
    """From the background, the foreground and the eight ANSI colours."""
    background, foreground, *ansi = (tuple(bytes.fromhex(colour)) for colour in colours.split())
    return TerminalTheme(background, foreground, ansi)


DARK = palette("16181d d8dce3 5c6370 ef7078 8fcf7a e8c170 66aef2 c48ae8 5cc4cf d8dce3")
LIGHT = palette("ffffff 24292f 6a737d c8283a 1d7f37 946400 0b62d0 8250df 167a83 d0d5db")

# Lines and blocks are drawn as shapes, because a font leaves gaps between them. Units are fractions of a cell.
LINES = {
    "─━": "M0 .5H1",
    "│┃": "M.5 0V1",
    "┌┏": "M1 .5H.5V1",
    "┐┓": "M0 .5H.5V1",
    "└┗": "M1 .5H.5V0",
    "┘┛": "M0 .5H.5V0",
    "├┣": "M.5 0V1M.5 .5H1",
    "┤┫": "M.5 0V1M.5 .5H0",
    "┬┳": "M0 .5H1M.5 .5V1",
    "┴┻": "M0 .5H1M.5 .5V0",
    "┼╋": "M0 .5H1M.5 0V1",
    "╭": "M1 .5Q.5 .5 .5 .75V1",
    "╮": "M0 .5Q.5 .5 .5 .75V1",
    "╰": "M1 .5Q.5 .5 .5 .25V0",
    "╯": "M0 .5Q.5 .5 .5 .25V0",
}
STROKES = {line: (path, 1 + heavy) for pair, path in LINES.items() for heavy, line in enumerate(pair)}
BLOCKS = (
    {"▀": (0, 0, 1, 0.5), "▔": (0, 0, 1, 0.125), "▐": (0.5, 0, 0.5, 1), "▕": (0.875, 0, 0.125, 1)}
    | {block: (0, 1 - eighths / 8, 1, eighths / 8) for eighths, block in enumerate("▁▂▃▄▅▆▇█", 1)}
    | {block: (0, 0, eighths / 8, 1) for eighths, block in enumerate("▏▎▍▌▋▊▉", 1)}
)


def colours(style: Style, theme: TerminalTheme) -> tuple[str, str]:
    ink = style.color.get_truecolor(theme) if style.color else theme.foreground_color
    paper = style.bgcolor.get_truecolor(theme, foreground=False) if style.bgcolor else theme.background_color
    return (paper.hex, ink.hex) if style.reverse else (ink.hex, paper.hex)


def rectangle(x: float, y: float, width: float, height: float) -> str:
    return f'<rect x="{x * WIDTH}" y="{y * HEIGHT}" width="{width * WIDTH}" height="{height * HEIGHT}"/>'


def in_pixels(path: str) -> str:
    """Scale a path itself, since a transform would stretch its stroke too."""
    scaled = []
    for command in "".join(f"|{each}" if each.isalpha() else each for each in path).split("|")[1:]:
        scales = [HEIGHT] if command[0] == "V" else [WIDTH, HEIGHT] * 2
        numbers = (str(float(number) * scale) for number, scale in zip(command[1:].split(), scales, strict=False))
        scaled.append(command[0] + " ".join(numbers))
    return "".join(scaled)


def glyph(character: str, x: int, y: int, ink: str) -> str:
    if character in BLOCKS:
        left, top, width, height = BLOCKS[character]
        return rectangle(x + left, y + top, width, height)
    if character in STROKES:
        path, weight = STROKES[character]
        place = f"translate({x * WIDTH} {y * HEIGHT})"
        return f'<path d="{in_pixels(path)}" transform="{place}" fill="none" stroke="{ink}" stroke-width="{weight}"/>'
    return f'<text x="{x * WIDTH}" y="{y * HEIGHT + BASELINE}">{escape(character)}</text>'


def run(text: str, style: Style, x: int, y: int, ink: str) -> Iterator[str]:
    weight, slant = "bold" if style.bold else "normal", "oblique" if style.italic else "normal"
    yield f'<g fill="{ink}" font-weight="{weight}" font-style="{slant}" opacity="{0.6 if style.dim else 1}">'
    for is_drawn, height in ((style.underline, 0.87), (style.strike, 0.5)):
        if is_drawn:
            yield rectangle(x, y + height, cell_len(text), 1 / HEIGHT)
    for character in text:
        if character.isprintable() and character != " ":
            yield glyph(character, x, y, ink)
        x += cell_len(character)
    yield "</g>"


def draw(capture: str, theme: TerminalTheme, title: str) -> str:
    lines = Text.from_ansi(capture.removesuffix("\n")).split(allow_blank=True)
    console = Console()
    backgrounds, glyphs = [], []
    for y, line in enumerate(lines):
        x = 0
        for text, style, _ in line.render(console):
            ink, paper = colours(style or Style(), theme)
            backgrounds.append(f'<g fill="{paper}">{rectangle(x, y, cell_len(text), 1)}</g>')
            glyphs.extend(run(text, style or Style(), x, y, ink))
            x += cell_len(text)
    width = max(line.cell_len for line in lines) * WIDTH + 2 * MARGIN
    height = len(lines) * HEIGHT + TITLE_BAR + MARGIN
    buttons = "".join(
        f'<circle cx="{MARGIN + 6 + 20 * index}" cy="18" r="6" fill="{colour}"/>'
        for index, colour in enumerate(("#ff5f57", "#febc2e", "#28c840"))
    )
    return f"""<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"
        font-family="DejaVu Sans Mono, monospace" font-size="{FONT_SIZE}">
      <rect x=".5" y=".5" width="{width - 1}" height="{height - 1}" rx="10"
        fill="{theme.background_color.hex}" stroke="#888" stroke-opacity=".5"/>
      {buttons}
      <text x="{width / 2}" y="23" text-anchor="middle" font-size="13" fill="#888">{escape(title)}</text>
      <g transform="translate({MARGIN} {TITLE_BAR})">{"".join(backgrounds + glyphs)}</g>
    </svg>"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", help="the PNG file to write")
    parser.add_argument("--light", action="store_true", help="use a light terminal's colours")
    parser.add_argument("--title", default="pycoded")
    args = parser.parse_args()
    if not shutil.which("rsvg-convert"):
        parser.error("rsvg-convert is not installed; it comes with librsvg")
    svg = draw(sys.stdin.buffer.read().decode(errors="replace"), LIGHT if args.light else DARK, args.title)
    return subprocess.run(["rsvg-convert", "--zoom=2", "--output", args.output], input=svg.encode()).returncode


if __name__ == "__main__":
    sys.exit(main())
