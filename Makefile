PYTHON ?= python3
VENV ?= .venv
MARKS ?= not slow
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt

.PHONY: run test clients lint faults bench bench-accuracy constraints

# Options go in ARGS, as in: make run ARGS="--port 9000"
run: $(VENV)/.installed
	$(BIN)/woodlot serve $(ARGS)

# The slow tests too: make test MARKS=
test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile -m "$(MARKS)" $(ARGS)

# tritonclient and kserve need an older protobuf than onnx does. Their tests skip without this.
clients: $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-clients
	$(BIN)/uv pip sync --quiet --python .venv-clients tests/protocols/clients.txt

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: $(VENV)/.installed-dev
	$(BIN)/python -m faults $(ARGS)

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

# TABLES is a folder with a manifest.json: see docs/reference/accuracy.md.
bench-accuracy: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks accuracy forest_accuracy intervals forecasts --tables $(or $(TABLES),$(error Set TABLES to a folder of tables))

# Pins new dependencies and keeps the other pins. ARGS=--upgrade renews them all.
constraints: $(VENV)/.installed-dev
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)
	$(BIN)/uv pip compile tests/protocols/clients.in --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file tests/protocols/clients.txt $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Woodlot needs Python 3.11 or newer: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[$*]"
	touch $@
