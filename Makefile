# Every target makes the environment that it needs: Python 3.11 or later and make are enough.

PYTHON ?= python3
INSTALLER ?= pip
VENV ?= .venv
BENCH_VENV ?= build/bench-venv
EXTRAS = test,lint

# LightGBM's Linux wheel needs libgomp and does not bring it, but scikit-learn's does. On a system that has none,
# `create` links that copy into the environment, and `within` lets the loader find it.
define create
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON=")'
	$(PYTHON) -m venv $(1)
	$(1)/bin/python -m $(INSTALLER) install --quiet --disable-pip-version-check $(2)
	@$(1)/bin/python -c 'import ctypes; ctypes.CDLL("libgomp.so.1")' 2>/dev/null || \
		for copy in "$$(cd $(1) && pwd)"/lib/python*/site-packages/scikit_learn.libs/libgomp*; do \
			if [ -e "$$copy" ]; then mkdir -p $(1)/openmp && ln -sf "$$copy" $(1)/openmp/libgomp.so.1; fi; \
		done
	@$(call within,$(1))/python -c 'import lightgbm, xgboost' || { \
		echo "LightGBM and XGBoost need OpenMP: 'brew install libomp' or 'apt-get install libgomp1'." >&2; exit 1; }
endef
within = LD_LIBRARY_PATH="$(abspath $(1))/openmp$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" $(1)/bin

.PHONY: demo test lint bench gpu gpu-prepare

demo: $(VENV)/.ready
	@$(call within,$(VENV))/python examples/demo.py

# ALL=1 adds the tests that are marked as extended.
test: $(VENV)/.ready
	$(call within,$(VENV))/python -m pytest -n 2 $(if $(ALL),,-m 'not extended') $(ARGS)

lint: $(VENV)/.ready
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# For example: make bench ARGS="--only xgb-500x6 --section batch"
bench: $(BENCH_VENV)/.ready
	$(call within,$(BENCH_VENV))/python -m benchmarks $(ARGS)

# Trains the models that `gpu` runs, and writes them to build/gpu/cases. It needs no GPU.
gpu-prepare: $(BENCH_VENV)/.ready
	$(call within,$(BENCH_VENV))/python -m benchmarks.gpu prepare $(ARGS)

# The one target that makes no environment: it uses $(PYTHON) as it is, with that machine's CuPy and PyTorch.
gpu:
	$(PYTHON) -m benchmarks.gpu $(ARGS)

$(VENV)/.ready: pyproject.toml
	$(call create,$(VENV),--editable '.[$(EXTRAS)]')
	@touch $@

$(BENCH_VENV)/.ready: pyproject.toml $(wildcard benchmarks/requirements*.txt)
	$(call create,$(BENCH_VENV),--editable ".[fpga,serve]" --requirement benchmarks/requirements.txt)
	-$(BENCH_VENV)/bin/python -m pip install --quiet --no-deps --requirement benchmarks/requirements-nvforest.txt
	@touch $@
