"""The installed `pycoded` command, and the settings that let it start without questions."""

import sys
from pathlib import Path

import yaml

COMMAND = Path(sys.executable).with_name("pycoded")


def trust(home, directory):
    """List a directory as trusted, keeping whatever else the config holds."""
    path = home / ".ruby_coded" / "config.yaml"
    config = yaml.safe_load(path.read_text()) if path.exists() else {}
    trusted = config.setdefault("user_config", {}).setdefault("trusted_directories", [])
    if str(directory) not in trusted:
        trusted.append(str(directory))
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
