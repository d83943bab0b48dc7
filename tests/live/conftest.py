import os
from pathlib import Path

import pytest
from support import llama

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def llama_url(tmp_path_factory):
    """Session fixtures come before `home`, so this one sees the user's own HOME and download settings."""
    cache = Path.home() / ".cache" / "pycoded-live"
    cache.mkdir(parents=True, exist_ok=True)
    program = llama.find_server(cache)
    model = llama.find_model(cache, os.environ.get("PYCODED_LIVE_MODEL", DEFAULT_MODEL))
    log = tmp_path_factory.mktemp("llama") / "server.log"
    with llama.serve(program, model, Path(__file__).with_name("tools.jinja"), log) as url:
        yield url
