# TFX 1.21 has Linux wheels only for glibc 2.39 and later; older systems get TFX 1.16.
GLIBC_MINOR := $(shell getconf GNU_LIBC_VERSION 2>/dev/null | cut -d. -f2)
TFX ?= $(shell [ "$(or $(GLIBC_MINOR),39)" -ge 39 ] && echo 1.21 || echo 1.16)
PYTHON_1.16 := 3.10
PYTHON_1.21 := 3.13

VENV ?= .venv
CONFIG ?= pipeline/census.yaml
KUBEFLOW_CONFIG ?= pipeline/census-kubeflow.yaml
IMAGE ?= tfx-boost:dev
RUN_AS ?= 1000
BUILDER ?= $(firstword $(foreach it,docker podman buildah,$(shell command -v $(it))))
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PEERS := $(VENV)-peers
GPU_VENV := $(VENV)-gpu
GPU_PYTHON ?= $(GPU_VENV)/bin/python
UV ?= $(or $(shell command -v uv),$(VENV)-uv/bin/uv)
SOURCES := tfx_boost tests benchmarks kubeflow pipeline

# uv looks for interpreters on PATH before it downloads one; pyenv keeps its own off PATH.
pyenv_bins = $(shell ls -d "$$(pyenv root 2>/dev/null)"/versions/$(1).*/bin 2>/dev/null | tr '\n' ':')
new_venv = PATH="$(call pyenv_bins,$(2))$$PATH" $(UV) venv --quiet --allow-existing --python $(2) $(1)

.PHONY: run test lint bench gpu compile image image-test deploy lock clean

run: $(READY)
	$(BIN)/tfx-boost run $(CONFIG)

# A third worker keeps two cores busy while tests wait for leases and servers.
test: $(READY)
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(READY)
	$(BIN)/ruff check $(SOURCES)
	$(BIN)/ruff format --check $(SOURCES)
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) $(PEERS)/.ready
	$(BIN)/python -m benchmarks --peers $(PEERS)/bin/python $(ARGS)

# Needs a card, and no TFX. GPU_PYTHON may name a Python that already has requirements/gpu.txt.
gpu: $(if $(filter $(GPU_VENV)/%,$(GPU_PYTHON)),$(GPU_VENV)/.ready)
	$(GPU_PYTHON) -m pytest --confcutdir tests/gpu tests/gpu
	$(GPU_PYTHON) -m benchmarks.gpu $(ARGS)

compile: $(READY)
	$(BIN)/tfx-boost kubeflow compile $(KUBEFLOW_CONFIG) --set kubeflow.image=$(IMAGE) --out dist/pipeline.yaml

image:
	$(if $(BUILDER),,$(error Building the image needs Docker, Podman or buildah))
	$(BUILDER) build --file kubeflow/Dockerfile --build-arg EXTRAS=$(EXTRAS) --build-arg RUN_AS=$(RUN_AS) --tag $(IMAGE) .

# Each step of the compiled pipeline in a container of the built image, under another uid.
image-test: $(READY)
	$(if $(BUILDER),,$(error Running the image needs Docker, Podman or buildah))
	BUILDER=$(BUILDER) IMAGE=$(IMAGE) $(BIN)/pytest tests/kubeflow/in_image.py $(ARGS)

deploy: $(READY)
	$(if $(HOST),,$(error Give the Kubeflow Pipelines URL: make deploy HOST=URL IMAGE=NAME))
	$(BIN)/tfx-boost kubeflow deploy $(KUBEFLOW_CONFIG) --set kubeflow.image=$(IMAGE) --host $(HOST)

LOCK := $(UV) pip compile --quiet pyproject.toml --all-extras --group dev --no-header --no-annotate
lock: | $(UV)
	$(LOCK) --python-version 3.10 --python-platform x86_64-manylinux_2_28 -o requirements/tfx-1.16.txt
	$(LOCK) --python-version 3.13 --python-platform x86_64-manylinux_2_39 -o requirements/tfx-1.21.txt

clean:
	rm -rf $(VENV) $(PEERS) $(GPU_VENV) $(VENV)-uv

# Bytecode is compiled here because importing TFX without it takes twice as long.
$(READY): pyproject.toml requirements/tfx-$(TFX).txt | $(UV)
	$(call new_venv,$(VENV),$(PYTHON_$(TFX)))
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements/tfx-$(TFX).txt
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

$(PEERS)/.ready $(GPU_VENV)/.ready: $(VENV)-%/.ready: requirements/%.txt | $(UV)
	$(call new_venv,$(@D),3.12)
	$(UV) pip install --quiet --python $(@D)/bin/python --compile-bytecode -r $<
	touch $@

$(VENV)-uv/bin/uv:
	python3 -m venv $(VENV)-uv
	$(VENV)-uv/bin/pip install --quiet uv
