"""Opens a page without letting a browser take or scribble on the terminal."""

import subprocess
import sys
import threading


def open_in_browser(url: str) -> None:
    """Best effort: callers always show the URL too."""
    # With no terminal and no TERM, `webbrowser` passes over text browsers. -I keeps the project off sys.path.
    script = "import os, sys, webbrowser; os.environ.pop('TERM', None); webbrowser.open(sys.argv[1])"
    quiet = subprocess.DEVNULL
    opener = subprocess.Popen(
        [sys.executable, "-I", "-c", script, url],
        cwd="/",  # or a relative PATH entry could find the project's own xdg-open
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    )
    threading.Thread(target=opener.wait, daemon=True).start()
