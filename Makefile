# Each target creates .venv and installs what it needs. ARGS goes to the program: make test ARGS="-k store".
PYTHON ?= python3
VENV ?= .venv
ifeq ($(OS),Windows_NT)
BIN := $(VENV)/Scripts
PIP := $(BIN)/pip.exe
else
BIN := $(VENV)/bin
PIP := $(BIN)/pip
endif

.PHONY: demo test package soak bench lint docs

demo: $(VENV)/.has-train
	$(BIN)/brazier demo $(ARGS)

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 $(ARGS)

soak: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --soak -m soak $(ARGS)

bench: $(VENV)/.has-bench
	$(BIN)/python benchmarks/compare.py $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.has-docs
	$(BIN)/mkdocs build --strict $(ARGS)

package: | $(PIP)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/python tests/package/check.py $(ARGS)

$(PIP):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Brazier needs Python 3.11 or later. Name one with PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(PIP)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
