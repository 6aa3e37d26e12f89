PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check --constraint constraints.txt

.PHONY: run test lint lock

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

# Pins the newest versions within the bounds, so that a library's release cannot break a checkout that worked.
lock: .venv/.installed-dev
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make lock" --no-emit-package memobase-client \
		requirements-dev.txt --output-file constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Memobase needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.txt constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/.installed-dev: requirements-dev.txt sync/sdk/python/pyproject.toml .venv/.installed
	$(INSTALL) --requirement requirements-dev.txt
	@touch $@
