# Needs only Python 3.11+, git and make. Every target sets up what it uses in $(VENV).
PYTHON ?= python3
VENV ?= .venv
DIR ?= .
BIN := $(abspath $(VENV))/bin
INSTALL := "$(BIN)/uv" pip install --quiet --python "$(BIN)/python" --compile-bytecode

.PHONY: run tour test test-live lint format build
.DEFAULT_GOAL := run

run: $(VENV)/.installed
	@cd "$(patsubst ~%,$(HOME)%,$(DIR))" && "$(BIN)/pycoded" $(ARGS)

tour: $(VENV)/.installed
	@"$(BIN)/python" scripts/tour.py

test: $(VENV)/.dev
	"$(BIN)/pytest" -n auto $(ARGS)

test-live: $(VENV)/.dev $(VENV)/.live
	"$(BIN)/pytest" -m live tests/live $(ARGS)

lint: $(VENV)/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

format: $(VENV)/.dev
	"$(BIN)/ruff" check --fix .
	"$(BIN)/ruff" format .

build: $(VENV)/.installed
	"$(BIN)/uv" build --quiet --python "$(BIN)/python"

$(VENV)/bin/uv:
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pycoded needs Python 3.11+: set PYTHON=")'
	"$(PYTHON)" -m venv "$(VENV)"
	"$(BIN)/pip" install --quiet --disable-pip-version-check uv

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/uv
	$(INSTALL) --editable .
	@touch "$@"

$(VENV)/.dev $(VENV)/.live: $(VENV)/.%: $(VENV)/.installed
	$(INSTALL) --editable . --group $*
	@touch "$@"
