PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PORT ?= 8000

.PHONY: demo test lint install

demo: install  ## Train, export and serve a French ticket classifier
	$(BIN)/affineur demo --port $(PORT)

test: lint  ## Every check and every test
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

.PHONY: optimum peers bench-gpu

optimum: .venv-optimum/installed  ## An environment with optimum-cli

peers: optimum .venv-openvino/installed .venv-infinity/installed  ## An environment for each peer of `affineur bench`

.venv-%/installed: benchmarks/peers/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --requirement $<
	touch $@
