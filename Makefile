PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run test lint format openapi clean

## Start the service on SQLite, with the beam surrogate fitted. More flags: make run ARGS="--port 9000"
run: $(VENV)/installed
	$(BIN)/gpserve serve --demo $(ARGS)

## Run all tests. Those that need PostgreSQL, PgBouncer or Chromium are skipped without them.
test: $(VENV)/installed-dev
	$(BIN)/python -m compileall -q engine service
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
		--no-loadscope-reorder $(ARGS)

## Check style, types and the direction of imports.
lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

## Write the OpenAPI document again, after a change to the API.
openapi: $(VENV)/installed
	$(BIN)/python openapi/generate.py

clean:
	rm -rf $(VENV) dist .mypy_cache .ruff_cache .pytest_cache .import_linter_cache .hypothesis

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "gpserve needs Python 3.11 or later. Name one: make PYTHON=python3.11"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing gpserve in $(VENV). The first time, this takes a minute or two."
	$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/installed
