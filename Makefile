PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: setup demo test lint tables check-install

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	BENCHMARK_OFFLINE=1 $(BIN)/python -m benchmark run --method bpd --suite demo --splits 1

test: $(READY)
	$(BIN)/python -m pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tables: $(READY)
	$(BIN)/python docs/tables.py

check-install: $(READY)
	PYTHON=$(PYTHON) tests/install.sh
