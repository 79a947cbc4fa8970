PYTHON ?= python3
BIN := .venv/bin
SOURCES := app configs engines flows storage tasks
# Strict mode lets mypy, import-linter and editors resolve the package.
INSTALL := $(BIN)/pip install --quiet --config-settings editable_mode=strict
SIDE_BY_SIDE := --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder
PLATFORMS := x86_64-manylinux_2_28 aarch64-apple-darwin
PYTHONS := 3.11 3.12 3.13

.PHONY: demo test lint bench check-install check-gpu-api test-gpu-env venv clean always

demo: .venv/linked
	$(BIN)/graphmill demo

test: venv
	$(BIN)/pytest $(SIDE_BY_SIDE)

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each variable is an option of `python -m benchmarks`; see docs/benchmarks.md.
option = $(if $(2),--$(1) $(2))
bench: venv
	$(BIN)/python -m benchmarks $(strip $(if $(QUICK),--quick) $(call option,only,$(ONLY)) \
		$(call option,data,$(DATA)) $(call option,work,$(WORK)) $(call option,gap,$(GAP)) \
		$(call option,graphminer,$(GRAPHMINER)) $(call option,graphset,$(GRAPHSET)) \
		$(call option,arbcount,$(ARBCOUNT)) $(call option,graphmini,$(GRAPHMINI)) \
		$(call option,fast,$(FAST)) $(call option,gve,$(GVE)))

# Resolves what make and the Dockerfiles install, from wheels alone, and installs none of it.
check-install: .venv-uv/installed
	@for platform in $(PLATFORMS); do for python in $(PYTHONS); do for extra in '' s3 dev; do \
		echo "$$platform, Python $$python, extra: $${extra:-none}"; \
		MACOSX_DEPLOYMENT_TARGET=14.0 .venv-uv/bin/uv pip compile pyproject.toml --quiet \
			$${extra:+--extra $$extra} --constraints constraints.txt --only-binary :all: \
			--python .venv-uv/bin/python --python-version $$python --python-platform $$platform \
			>/dev/null || exit; \
	done; done; done
	@# Two NCCL wheels would write the same file.
	@for python in $(PYTHONS); do \
		echo "$(firstword $(PLATFORMS)), Python $$python, extra: gpu"; \
		.venv-uv/bin/uv pip compile pyproject.toml --quiet --extra gpu --only-binary :all: \
			--python .venv-uv/bin/python --python-version $$python \
			--python-platform $(firstword $(PLATFORMS)) >.venv-uv/gpu.txt || exit; \
		test "$$(grep -c '^nvidia-nccl' .venv-uv/gpu.txt)" = 1 || \
			{ echo "the gpu extra must have exactly one NCCL; see .venv-uv/gpu.txt"; exit 1; }; \
	done

.venv-uv/installed: Makefile
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv==0.13.15
	@touch $@

# Needs no GPU, but about 8 GB. RAPIDS pins an older Dask and Numba, so it has its own environment.
check-gpu-api: .venv-gpu/installed
	.venv-gpu/bin/python -c 'import cudf, cugraph, dask_cuda, dask_cudf, rmm'
	.venv-gpu/bin/pytest tests/tasks/cluster/gpu/test_real_api.py

test-gpu-env: .venv-gpu/installed
	GRAPHMILL_CACHE=$(CURDIR)/.venv-gpu/kernels .venv-gpu/bin/pytest $(SIDE_BY_SIDE)

.venv-gpu/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv --upgrade-deps .venv-gpu
	grep -Ev '^(cuda-|dask|distributed|llvmlite|numba|nvidia-|pandas)' constraints.txt > .venv-gpu/constraints.txt
	.venv-gpu/bin/pip install --quiet --constraint .venv-gpu/constraints.txt --editable '.[gpu,dev]'
	@touch $@

venv: .venv/dev

.venv/dev: .venv/installed | .venv/linked
	$(INSTALL) --constraint constraints.txt --editable '.[dev]'
	@touch $@

# TORCH_INDEX is an index with PyTorch's CPU build, which saves several gigabytes on Linux.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "graphmill needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv takes a few minutes."
ifdef TORCH_INDEX
	$(BIN)/pip install --quiet --index-url '$(TORCH_INDEX)' --no-deps --constraint constraints.txt torch
endif
	$(INSTALL) --constraint constraints.txt --editable .
	@touch $@

# Strict mode links files one by one, so link again whenever the list of files changes.
.venv/files: .venv/installed always
	@find $(SOURCES) -type f -not -path '*/__pycache__/*' | sort > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

.venv/linked: .venv/installed .venv/files
	$(INSTALL) --no-deps --editable .
	@touch $@

clean:
	rm -rf .venv .venv-gpu .venv-uv build *.egg-info
