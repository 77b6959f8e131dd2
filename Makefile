PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PORT ?= 8000

.PHONY: demo test lint install

demo: install  ## Train, export and serve a French ticket classifier
	$(BIN)/affineur demo --port $(PORT)

test: lint optimum  ## Every check and every test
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

.PHONY: label-studio

label-studio: install .venv-label-studio/installed  ## Check the ML backend against the real Label Studio
	AFFINEUR_TEST_LABEL_STUDIO=$(CURDIR)/.venv-label-studio/bin/label-studio $(BIN)/pytest -m heavy tests/integrations/test_real_label_studio.py

.PHONY: optimum peers bench-gpu

optimum: .venv-optimum/installed  ## An environment with optimum-cli

peers: optimum .venv-openvino/installed .venv-infinity/installed  ## An environment for each peer of `affineur bench`

.venv-%/installed: benchmarks/peers/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --requirement $<
	touch $@

bench-gpu: optimum .venv-gpu/installed  ## Time random-weight models of CamemBERT's shapes on a CUDA GPU
	.venv-gpu/bin/affineur bench --device cuda --shape camembert,distilcamembert --section throughput,single,grid \
		--out bench-gpu.json --report bench-gpu.html

.venv-gpu/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable ".[bench]"
	$(@D)/bin/pip uninstall --quiet --yes onnxruntime onnxruntime-gpu
	$(@D)/bin/pip install --quiet "onnxruntime-gpu[cuda,cudnn]"
	touch $@

.PHONY: evidence

evidence: install  ## Faults, replicas and Schemathesis, then a ten-minute soak, a large job and overload
	AFFINEUR_TEST_EXAMPLES=100 bash .ci/with-postgresql $(BIN)/pytest tests/deploy tests/server/api tests/server/engine
	$(BIN)/python -m affineur_bench.evidence $(BUNDLE)
