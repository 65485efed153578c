PYTHON ?= python3
BIN := .venv/bin
# Installed first and pinned: left to choose, pip fetches a CUDA build of several gigabytes
# even where a CPU build of this version is at hand.
TORCH ?= torch==2.13.0

QUICK := tests/contract tests/api tests/interfaces tests/project/test_package.py

# Without bytecode files, every worker would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install train test test-quick lint docs test-releases test-ray test-windows test-versions test-games test-trainers soak bench notebooks

install: .venv/dev

.venv/examples: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --upgrade pip
	$(BIN)/python -m pip install -q $(TORCH) -e ".[examples]"
	touch $@

.venv/dev: .venv/examples
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@

train: .venv/examples
	$(BIN)/python examples/train_simple_spread.py

test: lint
	$(BIN)/python -m pytest -q -n 2

# The contract in-process, with a slice of it on workers, and the other tests that are cheap.
test-quick: lint
	$(BIN)/python -m pytest -q -n 2 -x --layouts=in-process,fork/8,workers/64 $(QUICK)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The site is then in build/site.
docs: install
	$(BIN)/python -m mkdocs build --strict

test-releases: install
	scripts/test-releases.sh

test-ray: install
	scripts/test-ray.sh

test-windows: install
	scripts/test-windows.sh

test-versions:
	scripts/test-versions.sh

test-games:
	PYTHON=$(PYTHON) TORCH=$(TORCH) scripts/test-games.sh

test-trainers:
	PYTHON=$(PYTHON) TORCH=$(TORCH) scripts/test-trainers.sh

soak: install
	$(BIN)/python benchmarks/soak.py
	MARLVEC_SEQUENCES=1000 $(BIN)/python -m pytest -q tests/faults/test_fault_model.py

bench:
	benchmarks/run.sh

# NOTEBOOKS=quick_start refreshes only that one.
notebooks: install
	$(BIN)/python scripts/refresh_notebooks.py $(NOTEBOOKS)
