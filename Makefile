PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
DOCS ?=

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip
INSTALL := $(PIP) install --quiet --constraint constraints.txt

.PHONY: run test lint format docs install install-gpu bench lock

run: $(VENV)/.base  ## Serve DOCS=folder, or else the sample documents
	$(BIN)/ragdial serve $(if $(DOCS),"$(DOCS)") --port $(PORT)

test: $(VENV)/.dev
	$(BIN)/pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: $(VENV)/.base  ## Regenerate the command and settings references
	$(BIN)/python -m scripts.references

install: $(VENV)/.base

install-gpu: $(VENV)/.base
	$(INSTALL) --editable '.[gpu]'
	$(PIP) uninstall --quiet --yes faiss-cpu
	$(INSTALL) --force-reinstall --no-deps faiss-gpu

lock: $(VENV)/.dev  ## Pin what is installed now
	$(PIP) freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.base
