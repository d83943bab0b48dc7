"""The ways in which people save text, and the things that can stand where a file should."""

import os
import socket
from contextlib import chdir
from unicodedata import normalize

import pytest

FORMS = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: f"\ufeff{text}",
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "spaces": lambda text: text.replace("\n", "  \n").replace(": ", ":   "),
    "tabs": lambda text: text.replace("\n", "\t\n").replace(": ", ":\t"),
    "no last newline": lambda text: text.rstrip(),
    "NFD": lambda text: normalize("NFD", text),
}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


KINDS = ("pipe", "device", "socket", "loop")


def place(kind, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == "pipe":
        os.mkfifo(path)
    elif kind == "socket":
        with chdir(path.parent), socket.socket(socket.AF_UNIX) as listener:  # a socket's path must be short
            listener.bind(path.name)
    else:
        path.symlink_to("/dev/zero" if kind == "device" else path.name)
