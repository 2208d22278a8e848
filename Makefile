# The version in .python-version runs every test. On a newer one, those that need cvxpy are skipped.
PYTHON ?= $(firstword $(foreach name,python$(shell cat .python-version) python3 python3.15,\
	$(shell $(name) -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null && echo $(name))))
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test indices lint bench

demo: $(VENV)/.installed
	@$(BIN)/python examples/wisconsin.py

test: lint indices
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

# Compiled kernels check no index. As plain Python they do, but slowly, so only a few tests run.
indices: $(VENV)/.installed-dev
	NUMBA_DISABLE_JIT=1 $(BIN)/python -m pytest tests/solver/test_kernels.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.calls
	$(BIN)/python -m benchmarks.methods
	$(BIN)/python -m benchmarks.sweep
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.cluster
	$(BIN)/python -m benchmarks.mixed
	$(BIN)/python -m benchmarks.accuracy

$(BIN)/pip:
	$(or $(PYTHON),$(error formpen needs Python 3.14 or later)) -m venv $(VENV)

# The demo does not wait for the development tools to download.
$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.installed
