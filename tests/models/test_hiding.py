import time

from pycoded.models.model import Model, ModelInfo, current_models


def shown(names, **details):
    infos = [ModelInfo(Model.parse(name), **details) for name in names.split()]
    return " ".join(str(info.model) for info in current_models(infos))


def test_retired_families_are_hidden():
    assert shown("gpt-4 gpt-4o gpt-4-0613 gpt-4.1 o1-mini claude-2.1 openrouter/openai/gpt-4-turbo") == "gpt-4o gpt-4.1"


def test_an_old_model_is_hidden_unless_it_is_the_latest_or_local():
    assert shown("gpt-a gpt-a-latest local/a", created=time.time() - 541 * 86400) == "gpt-a-latest local/a"


def test_a_dated_id_yields_to_its_familys_latest():
    names = "claude-a-20260101 gpt-b-2026-01-01 claude-a-latest gpt-b-latest claude-c-20260101"
    assert shown(names) == "claude-a-latest gpt-b-latest claude-c-20260101"


def test_a_plans_list_is_shown_whole():
    assert shown("gpt-4", is_subscription=True) == "gpt-4"
