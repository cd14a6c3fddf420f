PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
lacking = { echo "depthbench needs $(1) ($(2))." >&2; exit 1; }

.PHONY: setup demo test test-fast lint tables check-install gpu-kit

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; assert sys.version_info >= (3, 11)' 2>/dev/null || \
	  $(call lacking,Python 3.11 or later,name one: make PYTHON=python3.12)
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || $(call lacking,the venv module,on Debian or Ubuntu: apt install python3-venv)
	@command -v $(firstword $(CC)) >/dev/null || \
	  $(call lacking,a C compiler to install netifaces,apt install build-essential; on macOS: xcode-select --install)
	@test -f "$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" || \
	  $(call lacking,the headers of Python,on Debian or Ubuntu: apt install python3-dev)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev,rivals,optuna]'
	touch $@

demo: $(READY)
	BENCHMARK_OFFLINE=1 $(BIN)/python -m benchmark run --method bpd --suite demo --splits 1

test: $(READY)
	$(PYTEST)

test-fast: $(READY)
	$(PYTEST) -m 'not slow'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tables: $(READY)
	$(BIN)/python -m results.scripts.tables

check-install: $(READY)
	PYTHON=$(PYTHON) tests/install.sh

gpu-kit: $(READY)
	$(BIN)/python -m tests.gpu_kit.gather $(KIT)
