"""Keeps the project's modules out of pycoded's own imports.

Much is imported only when it is first needed, by when a model may have written a module of the same name. The project
is ahead on `sys.path` if PYTHONPATH names it, or if a script that is kept there uses pycoded.
"""

import os
import sys
from collections.abc import Sequence
from importlib import machinery
from itertools import takewhile
from pathlib import Path
from traceback import walk_stack
from types import ModuleType

import pycoded

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)
_kept_out: set[str] = set()  # real paths


class _ProjectFinder(machinery.FileFinder):
    """Finds nothing for pycoded, or for a library that it calls. The user's own code still finds all."""

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        for frame, _ in walk_stack(sys._getframe(1)):
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package == pycoded.__name__:
                return None
            if package == "__main__" or frame.f_code.co_filename.startswith(os.path.join(self.path, package)):
                break
        return super().find_spec(fullname, target)


def keep_out_of_imports(folders: Sequence[Path]) -> None:
    """What is installed stays in reach: all that follows the standard library, and the folder that holds pycoded."""
    standard, ours = os.path.dirname(os.__file__), Path(pycoded.__file__).resolve().parents[1]
    for entry in takewhile(lambda entry: entry != standard, sys.path):
        place = Path(os.path.realpath(entry))
        if place != ours and not place.is_file() and any(map(place.is_relative_to, folders)):
            sys.path_importer_cache[entry or str(place)] = _ProjectFinder(os.path.abspath(entry), *_LOADERS)
            _kept_out.add(str(place))


def helper_environment() -> dict[str, str]:
    """For a Python that runs a module of ours, outside the sandbox."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    kept = (entry for entry in entries if os.path.isabs(entry) and os.path.realpath(entry) not in _kept_out)
    return {**os.environ, "PYTHONPATH": os.pathsep.join(kept)}
