PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
EXPERIMENTS := $(filter-out experiment,$(basename $(notdir $(wildcard inference/*.py))))

.PHONY: demo test lint tutorials experiments wheel bench

demo: .venv/.installed
	$(BIN)/pgmzoo demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tutorials: .venv/.dev
	$(BIN)/python tutorials/execute.py

experiments: .venv/.installed
	@mkdir -p build/experiments
	set -e; for name in $(EXPERIMENTS); do \
		echo $$name; $(BIN)/python inference/$$name.py --out build/experiments/$$name.png; \
	done

wheel: .venv/.dev
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(BIN)/python -m build --outdir "$$away" > /dev/null; \
	$(PYTHON) -m venv "$$away/venv"; \
	"$$away/venv/bin/pip" install --quiet --constraint constraints.txt "$$away"/*.whl; \
	cd "$$away"; venv/bin/pgmzoo demo; venv/bin/pgmzoo sample sbn-mnist --out drawn.npy

# The two variables hold NumPy, and so the peers, below their best.
bench: .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@
