PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

# Options go in ARGS: make run ARGS="--port 9000"
run: .venv/.installed
	@exec $(BIN)/memobase serve $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Memobase needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable .
	@touch $@

.venv/.installed-dev: requirements-dev.txt sync/sdk/python/pyproject.toml .venv/.installed
	$(BIN)/pip install --disable-pip-version-check --requirement requirements-dev.txt
	@touch $@
