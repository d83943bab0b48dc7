# Needs only Python 3.11+, git and make. Every target sets up what it uses in $(VENV).
PYTHON ?= python3
VENV ?= .venv
DIR ?= .
BIN := $(abspath $(VENV))/bin
INSTALL := "$(BIN)/uv" pip install --quiet --python "$(BIN)/python" --compile-bytecode
# Many tests wait for a process or a typing pause, so three workers share each core.
WORKERS ?= $(shell "$(BIN)/python" -c 'import os; print(min(3 * os.cpu_count(), 16))')
# The workers share rewritten assertions through their bytecode.
SUITE = PYTHONDONTWRITEBYTECODE= "$(BIN)/pytest" -n $(WORKERS) --dist worksteal
SELF_CONTAINED := not live and not interop and not install

.PHONY: run tour test test-exhaustive soak test-install test-live test-interop lint format build extras
.PHONY: demo servers examples full-demo full-servers full-examples standard-demo
.DEFAULT_GOAL := run

run: $(VENV)/.installed
	@cd "$(patsubst ~%,$(HOME)%,$(DIR))" && "$(BIN)/pycoded" $(ARGS)

tour: $(VENV)/.installed
	@"$(BIN)/python" scripts/tour.py

demo servers examples: $(VENV)/.installed
	@"$(BIN)/python" examples/run.py $@

full-demo full-servers full-examples: full-%: $(VENV)/.installed
	@"$(BIN)/python" examples/run.py $* full

standard-demo: $(VENV)/.installed
	@"$(BIN)/python" examples/run.py demo standard

extras: $(VENV)/.extras

test: $(VENV)/.dev $(VENV)/.extras
	$(SUITE) --hypothesis-profile brief -m "not exhaustive and $(SELF_CONTAINED)" $(ARGS)

test-exhaustive: $(VENV)/.dev $(VENV)/.extras
	$(SUITE) -m "(exhaustive or hypothesis) and $(SELF_CONTAINED)" $(ARGS)

soak: $(VENV)/.dev
	PYCODED_SOAK=$(or $(SIZE),1) "$(BIN)/pytest" -n auto tests/soak $(ARGS)

# INSTALL_PYTHON=/path/to/python3.13 installs for another interpreter.
test-install: $(VENV)/.dev
	"$(BIN)/pytest" -m install tests/packaging $(ARGS)

test-live: $(VENV)/.dev $(VENV)/.live
	"$(BIN)/pytest" -m live tests/live $(ARGS)

test-interop: $(VENV)/.dev $(VENV)/.interop
	"$(BIN)/pytest" -m interop $(ARGS)

lint: $(VENV)/.dev $(VENV)/.extras
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache
	"$(BIN)/deptry" src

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

$(VENV)/.extras: $(VENV)/.installed
	$(INSTALL) --editable ".[grpc,webrtc]"
	@touch "$@"

$(VENV)/.dev $(VENV)/.live $(VENV)/.interop: $(VENV)/.%: $(VENV)/.installed
	$(INSTALL) --editable . --group $*
	@touch "$@"

include examples/grpc.mk

.PHONY: bench
bench: $(VENV)/.dev
	@for each in $(or $(ONLY),screen set_up turns commands scans tracking receipts edits language_servers new_errors fetching subagents features editor cost); do "$(BIN)/python" benchmarks/$$each.py || exit; done
