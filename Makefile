PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PORT ?= 9092
SEED ?= 0
INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint chaos bench broker

demo: $(VENV)/.runtime
	@$(BIN)/ccrwatch demo

test: $(VENV)/.dev
	$(BIN)/pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(VENV)/.dev
	$(BIN)/pytest -m slow
	$(BIN)/python -m tests.kafka.chaos --seed $(SEED) --faults 200

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.speed

broker: $(VENV)/.runtime
	@$(BIN)/python -m tests.kafka.broker $(PORT)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ccrwatch needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@
