# Every target makes the environment that it needs: Python 3.11 or later and make are enough.

PYTHON ?= python3
NEWEST_PYTHON ?= python3.13
# NumPy 1.26 has wheels up to Python 3.12.
OLDEST_PYTHON ?= $(PYTHON)
# Or "uv pip", which takes about half the time.
INSTALLER ?= pip
VENV ?= .venv
DEMO_VENV ?= build/demo-venv
BENCH_VENV ?= build/bench-venv
DOCS_VENV ?= build/docs-venv
NEWEST_VENV ?= build/newest-venv
OLDEST_VENV ?= build/oldest-venv
EXTRAS = test,lint

# Tests start many interpreters, and each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
# Two workers share the cores, so the libraries' idle threads must not spin on them.
test test-newest test-oldest test-spark%: export OMP_WAIT_POLICY = passive

# With no cap. The files that are left out need skl2onnx and imbalanced-learn, which would impose one on scikit-learn.
NEWEST = scikit-learn lightgbm catboost numpy pandas polars scipy skops onnx onnxruntime ydf conifer \
	category-encoders feature-engine quantile-forest
# The list of scikit-learn's tests that fail is for one release, and the growers' twins use no library.
NEWEST_TESTS = tests/importers tests/model/pipeline tests/train --ignore tests/train/test_sklearn_suite.py \
	--ignore tests/train/test_cpu_grower.py --ignore tests/train/test_general_grower.py \
	--ignore tests/importers/test_onnx.py \
	--ignore tests/importers/test_onnx_steps.py \
	--ignore tests/model/pipeline/test_imbalanced_learn.py
# Recent releases of Arrow need NumPy 2, and do not tell the installer so.
OLDEST = 'llvmlite==0.44.*' 'numpy==1.26.*' 'pyarrow==16.*' scikit-learn
OLDEST_TESTS = tests/jit tests/cpu/test_engines.py tests/cpu/test_driver.py

# $(call create,FOLDER,PYTHON)
define create
	@$(2) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON=")'
	$(2) -m venv $(1)
	$(if $(filter uv,$(INSTALLER)),$(1)/bin/python -m pip install --quiet --disable-pip-version-check uv)
endef
install = $(1)/bin/python -m $(INSTALLER) install --quiet --disable-pip-version-check

# LightGBM's Linux wheel needs libgomp and does not bring it, but scikit-learn's does. On a system that has none,
# `provide_openmp` links that copy into the environment, and `within` lets the loader find it.
define provide_openmp
	@$(1)/bin/python -c 'import ctypes; ctypes.CDLL("libgomp.so.1")' 2>/dev/null || \
		for copy in "$$(cd $(1) && pwd)"/lib/python*/site-packages/scikit_learn.libs/libgomp*; do \
			if [ -e "$$copy" ]; then mkdir -p $(1)/openmp && ln -sf "$$copy" $(1)/openmp/libgomp.so.1; fi; \
		done
	@$(call within,$(1))/python -c 'import lightgbm, xgboost' || { \
		echo "LightGBM and XGBoost need OpenMP: 'brew install libomp' or 'apt-get install libgomp1'." >&2; exit 1; }
endef
within = LD_LIBRARY_PATH="$(abspath $(1))/openmp$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" $(1)/bin

# $(call javac,FOLDER,CLASS_PATH)
javac = cd src/quickwood/$(1) && rm -rf classes && \
	javac --release 17 -proc:none -Xlint:all,-path,-classfile -Werror -cp '$(2)' -d classes sources/*.java && \
	{ javac -version; shasum -a 256 sources/*.java; } > classes/built-from.txt

CUDA_TESTS = test-cuda12 test-cuda13
SPARK_TESTS = test-spark3.5 test-spark4.0
GPU_STAGES = gpu-tests gpu-sanitizer gpu-benchmark gpu-training

.PHONY: demo test test-newest test-oldest $(CUDA_TESTS) $(SPARK_TESTS) lint docs proto java bench gpu $(GPU_STAGES) gpu-prepare gpu-estimates gpu-bundle gpu-install

demo: $(DEMO_VENV)/.ready
	@$(call within,$(DEMO_VENV))/python examples/demo.py

# ALL=1 adds the tests that are marked as extended.
test: $(VENV)/.ready
	$(call within,$(VENV))/python -m pytest -n 2 $(if $(ALL),,-m 'not extended') $(ARGS)

# Importers, pipelines and training, beside the latest release of each library. Delete the environment to renew it.
test-newest: $(NEWEST_VENV)/.ready
	$(call within,$(NEWEST_VENV))/python -m pytest -n 2 $(NEWEST_TESTS) $(ARGS)

# The compiler and a sample of the engines, on the earliest llvmlite and NumPy that pyproject.toml allows.
test-oldest: $(OLDEST_VENV)/.ready
	$(OLDEST_VENV)/bin/python -m pytest -n 2 -m 'not extended' $(OLDEST_TESTS) $(ARGS)

# Each CUDA extra as a user installs it: its CuPy and its compiler build every kernel. It needs no GPU and no driver.
$(CUDA_TESTS): test-%: build/%-venv/.ready
	build/$*-venv/bin/python -c 'import cupy; print("CuPy", cupy.__version__)'
	CUDA_VISIBLE_DEVICES= build/$*-venv/bin/python -m pytest -n 2 tests/cuda/test_real_cupy.py $(ARGS)

# An earlier Spark, put before the environment's own. ALL=1 runs all of Spark's tests on it, and not only the core.
$(SPARK_TESTS): test-%: build/%/.ready
	PYTHONPATH="$(abspath build/$*)$${PYTHONPATH:+:$$PYTHONPATH}" $(call within,$(VENV))/python -m pytest \
		tests/cluster/test_spark*.py $(if $(ALL),,-m every_spark) $(ARGS)

lint: $(VENV)/.ready
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# Builds the manual as a site, in build/site. A broken link or anchor fails it.
docs: $(DOCS_VENV)/.ready
	$(DOCS_VENV)/bin/mkdocs build

# The descriptor set is committed, so that installing needs no compiler. A test checks that it is current.
proto: $(VENV)/.ready
	$(VENV)/bin/python -m grpc_tools.protoc --proto_path=src/quickwood/serve \
		--descriptor_set_out=src/quickwood/serve/messages.binpb open_inference.proto health.proto

# So are the classes that go in a jar, so that exporting needs no JDK. A test checks that they are current.
# Those for Spark are compiled against its oldest release, so that they use nothing newer.
java: build/spark3.5/.ready
	$(call javac,export/java,.)
	$(call javac,cluster/jvm,../../export/java/classes:$(abspath build/spark3.5)/pyspark/jars/*)

# For example: make bench ARGS="--only xgb-500x6 --section batch"
bench: $(BENCH_VENV)/.ready
	$(call within,$(BENCH_VENV))/python -m benchmarks $(ARGS)

# Trains the models that `gpu` runs, and writes them to build/gpu/cases. It needs no GPU.
gpu-prepare: $(BENCH_VENV)/.ready
	$(call within,$(BENCH_VENV))/python -m benchmarks.gpu prepare $(ARGS)

# Counts what the kernels' machine code does, beside nvForest's. It needs the CUDA toolkit, and no GPU.
gpu-estimates: $(BENCH_VENV)/.ready
	$(call within,$(BENCH_VENV))/python -m benchmarks.gpu compiler $(ARGS)

# Packs the cases and the wheels for a GPU machine with no network, in build/gpu/parts.
gpu-bundle:
	$(PYTHON) -m benchmarks.gpu.bundle pack $(ARGS)

# These make no environment: they use $(PYTHON) as it is, with that machine's CuPy and PyTorch.
gpu-install:
	$(PYTHON) -m benchmarks.gpu.bundle install

gpu $(GPU_STAGES): $(if $(wildcard build/gpu/parts/part-*.zip),gpu-install)

gpu:
	$(PYTHON) -m benchmarks.gpu $(ARGS)

$(GPU_STAGES): gpu-%:
	$(PYTHON) -m benchmarks.gpu --stage $* $(ARGS)

$(VENV)/.ready: pyproject.toml
	$(call create,$(VENV),$(PYTHON))
	$(call install,$(VENV)) --editable '.[$(EXTRAS)]'
	$(call provide_openmp,$(VENV))
	@touch $@

$(DEMO_VENV)/.ready: pyproject.toml
	$(call create,$(DEMO_VENV),$(PYTHON))
	$(call install,$(DEMO_VENV)) --editable '.[demo]'
	$(call provide_openmp,$(DEMO_VENV))
	@touch $@

$(DOCS_VENV)/.ready: pyproject.toml
	$(call create,$(DOCS_VENV),$(PYTHON))
	$(call install,$(DOCS_VENV)) --editable '.[docs]'
	@touch $@

# The releases of xgboost-cpu lag behind those of xgboost, whose NCCL is large and serves only several GPUs.
$(NEWEST_VENV)/.ready: pyproject.toml Makefile
	$(call create,$(NEWEST_VENV),$(NEWEST_PYTHON))
	$(call install,$(NEWEST_VENV)) --upgrade --editable '.[serve]' pytest pytest-xdist $(NEWEST)
	$(call install,$(NEWEST_VENV)) --upgrade --no-deps xgboost
	$(call provide_openmp,$(NEWEST_VENV))
	@touch $@

$(OLDEST_VENV)/.ready: pyproject.toml Makefile
	$(call create,$(OLDEST_VENV),$(OLDEST_PYTHON))
	$(call install,$(OLDEST_VENV)) --editable . pytest pytest-xdist $(OLDEST)
	@touch $@

build/cuda%-venv/.ready: pyproject.toml
	$(call create,$(@D),$(PYTHON))
	$(call install,$(@D)) --editable '.[cuda$*,train]' pytest pytest-xdist
	@touch $@

build/spark%/.ready: | $(VENV)/.ready
	$(call install,$(VENV)) --no-deps --target $(@D) 'pyspark==$*.*'
	@touch $@

$(BENCH_VENV)/.ready: pyproject.toml $(wildcard benchmarks/requirements*.txt)
	$(call create,$(BENCH_VENV),$(PYTHON))
	$(call install,$(BENCH_VENV)) --editable '.[export,fpga,serve]' --requirement benchmarks/requirements.txt
	$(call provide_openmp,$(BENCH_VENV))
	-$(call install,$(BENCH_VENV)) --no-deps --requirement benchmarks/requirements-nvforest.txt
	@touch $@
