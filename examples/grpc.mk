# The gRPC examples, in an environment of their own. Included by the root Makefile.
GRPC_VENV ?= .venv-grpc
GRPC_PYTHON := "$(abspath $(GRPC_VENV))/bin/python"
GRPC_PORT := $(or $(PORT),$(UTCP_GRPC_PORT),50051)
# The stubs refuse a grpcio older than their generator, so this stays at the extra's lower bound.
GRPC_TOOLS := grpcio-tools==1.86.0

.PHONY: grpc-python-setup grpc-python-generate grpc-python-server grpc-python-client grpc-python-demo

grpc-python-setup: grpc-python-generate

grpc-python-generate: $(GRPC_VENV)/.grpc
	$(GRPC_PYTHON) -m grpc_tools.protoc -Isrc --python_out=src --pyi_out=src --grpc_python_out=src \
		src/pycoded/external/utcp/grpc/utcp.proto

grpc-python-server: $(GRPC_VENV)/.grpc
	PORT=$(GRPC_PORT) $(GRPC_PYTHON) examples/servers/grpc_server.py

grpc-python-client: $(GRPC_VENV)/.grpc
	UTCP_GRPC_PORT=$(GRPC_PORT) $(GRPC_PYTHON) examples/clients/grpc_python.py

grpc-python-demo: $(GRPC_VENV)/.grpc
	@export PORT=$(GRPC_PORT) UTCP_GRPC_HOST=127.0.0.1 UTCP_GRPC_PORT=$(GRPC_PORT) UTCP_GRPC_TLS=false; \
	log=$$(mktemp); \
	$(GRPC_PYTHON) examples/servers/grpc_server.py >"$$log" & server=$$!; \
	trap 'kill $$server 2>/dev/null; wait $$server 2>/dev/null; rm -f "$$log"' EXIT; trap 'exit 130' INT TERM HUP; \
	until [ -s "$$log" ]; do kill -0 $$server 2>/dev/null || exit 1; sleep 0.1; done; \
	cat "$$log" && $(GRPC_PYTHON) examples/clients/grpc_client.py && $(GRPC_PYTHON) examples/clients/grpc_python.py

$(GRPC_VENV)/.grpc: pyproject.toml | $(VENV)/bin/uv
	"$(BIN)/uv" venv --quiet --allow-existing --python "$(BIN)/python" "$(GRPC_VENV)"
	"$(BIN)/uv" pip install --quiet --python $(GRPC_PYTHON) --editable ".[grpc]" "$(GRPC_TOOLS)"
	@touch "$@"
