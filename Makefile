PYTHON ?= python$(shell cat .python-version)
# Infinity and Label Studio need a NumPy that has no build for that version.
OLDER_PYTHON ?= python3.11
VENV ?= .venv
PORT ?= 8000
# On Linux, PyPI's PyTorch brings gigabytes of CUDA libraries. With no NVIDIA GPU, its CPU build comes from this index.
# Set it to a mirror, or to nothing to use PyPI alone.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
# A requirement for uv, such as `uv`, to install with it. It is quicker than pip, but reads none of pip's settings.
WITH_UV ?=

BIN := $(VENV)/bin

.PHONY: demo install dev test pytest lint label-studio evidence optimum peers test-gpu bench-gpu

demo: $(VENV)/with-demo  ## Train, export and serve a French ticket classifier
	$(BIN)/affineur demo --port $(PORT)

install: $(VENV)/with-export  ## Install what it takes to train, export and serve any model

dev: $(VENV)/with-dev  ## Also install the benchmarks, the linters and what the tests need

test:  ## Run every check and every test
	$(MAKE) --jobs 2 lint pytest

# In the order of tests/conftest.py, the slowest files come early, and those that share a server stay together.
# Tests also wait for servers, disks and time-outs, so it takes three processes to keep two cores busy.
pytest: $(VENV)/compiled optimum  ## Run every test, in three processes
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: dev  ## Check style, types and the layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

label-studio: dev .venv-label-studio/installed  ## Check the ML backend against the real Label Studio
	AFFINEUR_TEST_LABEL_STUDIO=$(CURDIR)/.venv-label-studio/bin/label-studio \
		$(BIN)/pytest -m heavy tests/integrations/test_real_label_studio.py

evidence: dev  ## Test failures and replicas, then run a ten-minute soak, a large job and an overload
	AFFINEUR_TEST_EXAMPLES=100 bash .ci/with-postgresql $(BIN)/pytest tests/deploy tests/server/api tests/server/engine
	$(BIN)/python -m affineur_bench.evidence $(BUNDLE)

optimum: .venv-optimum/installed  ## Make an environment with optimum-cli

peers: optimum .venv-openvino/installed .venv-infinity/installed  ## Make one for each peer of `affineur bench`

test-gpu: .venv-gpu/installed  ## Check a CUDA GPU's answers against PyTorch's. It fails if there is no GPU
	.venv-gpu/bin/pytest -m gpu --capture no tests/server/engine/cuda tests/released

bench-gpu: test-gpu optimum  ## Then time random-weight models of CamemBERT's shapes beside PyTorch and ONNX Runtime
	.venv-gpu/bin/affineur bench --device cuda --shape camembert,distilcamembert --section throughput,single,grid \
		--out bench-gpu.json --report bench-gpu.html

# The environments. In each recipe, $(@D) is the environment's folder, and $< is the file that pins its versions.

PIP_INSTALL = $(@D)/bin/pip install --quiet
TORCH_PIN = $(shell grep '^torch==' $<)
LINUX_WITHOUT_GPU = $(shell [ "$$(uname)" = Linux ] && ! nvidia-smi --list-gpus >/dev/null 2>&1 && echo yes)

# One short try, for PyTorch alone. If it fails, the next `pip install` takes PyPI's build.
define try-cpu-torch
@echo "Installing PyTorch's CPU build, from $(TORCH_INDEX)"
@$(PIP_INSTALL) --index-url $(TORCH_INDEX) --no-deps --retries 0 --timeout 5 $(TORCH_PIN) 2>/dev/null \
	|| echo "That failed, so PyTorch will come from PyPI, with several gigabytes of CUDA libraries."
endef

# `$(call install-packages,ARGUMENTS)`. If uv fails, as it does where only pip knows the mirror, pip takes over.
UV_INSTALL = $(PIP_INSTALL) "$(WITH_UV)" && $(@D)/bin/uv pip install --quiet --python $(@D)/bin/python
install-packages = $(if $(WITH_UV),$(UV_INSTALL) $1 ||) $(PIP_INSTALL) $1

define prepare-environment
test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
$(if $(and $(TORCH_INDEX),$(TORCH_PIN),$(LINUX_WITHOUT_GPU)),$(try-cpu-torch))
endef

# `with-NAME` adds the extra NAME of pyproject.toml to the one environment.
$(VENV)/with-%: constraints.txt pyproject.toml
	$(prepare-environment)
	$(call install-packages,--constraint $< --editable ".[$*]")
	touch $@

# One process compiles what the tests import, or else they all would at once.
$(VENV)/compiled: $(VENV)/with-dev
	$(BIN)/pytest --collect-only --quiet --quiet
	touch $@

.venv-infinity/installed .venv-label-studio/installed: PYTHON = $(OLDER_PYTHON)
.venv-%/installed: PIP_INSTALL += --no-compile
.venv-%/installed: benchmarks/peers/%.txt
	$(prepare-environment)
	$(call install-packages,--requirement $<)
	touch $@

.venv-gpu/installed: constraints.txt pyproject.toml
	$(prepare-environment)
	$(call install-packages,--constraint $< --editable ".[dev]")
	$(@D)/bin/pip uninstall --quiet --yes onnxruntime onnxruntime-gpu
	$(PIP_INSTALL) "onnxruntime-gpu[cuda,cudnn]==$(shell sed -n 's/^onnxruntime==//p' $<)"
	touch $@
