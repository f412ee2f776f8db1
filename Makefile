# `make reproduce` and `make test` each do their own set-up, in .venv. See docs/install.md.

PYTHON ?= python3
# `cpu`, or `default` for whichever build pip finds: on Linux that is CUDA, of several gigabytes.
TORCH ?= cpu
# More flags for `xstyle run`, as in: make reproduce ARGS="--corpus posts.csv"
ARGS ?=

BIN := .venv/bin
LOCK := requirements.lock
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(LOCK)
READY := .venv/ready
IS_SUPPORTED = $(shell $(PYTHON) -c "import sys; print((3, 11) <= sys.version_info < (3, 14))" 2>&1)

.PHONY: reproduce test setup lint unit smoke notebooks lock

reproduce: $(READY)
	$(BIN)/xstyle run $(ARGS)

test: $(READY)
	$(MAKE) --no-print-directory --jobs=2 unit lint smoke

setup: $(READY)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

unit: $(READY)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --quiet

smoke: $(READY)
	rm -rf build/smoke
	XSTYLE_CACHE=build/smoke/cache $(BIN)/xstyle run --preset smoke --solutions --out build/smoke/run

notebooks: $(READY)
	$(BIN)/python -m xstyle.runs.refresh

lock:
	$(BIN)/python -m pip freeze --exclude-editable --exclude uv | sed 's/+cpu$$//' > $(LOCK)

$(READY): pyproject.toml $(LOCK)
	$(if $(filter True,$(IS_SUPPORTED)),,$(error $(PYTHON) is not Python 3.11, 3.12 or 3.13: name one that is, as in `make PYTHON=python3.12`))
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
ifeq ($(TORCH) $(shell uname -s),cpu Linux)
	@# pip finds the CPU build only where it is configured to. uv knows where PyTorch keeps it.
	@echo "Installing the CPU build of torch"
	@$(INSTALL) "$$(grep '^torch==' $(LOCK))+cpu" 2>/dev/null \
	|| { $(INSTALL) uv && $(BIN)/uv pip install --python $(BIN)/python --torch-backend cpu --constraint $(LOCK) torch; } \
	|| { echo "No CPU build of torch could be fetched: \`make TORCH=default\` takes the larger CUDA build" >&2; exit 1; }
endif
	$(INSTALL) --editable ".[dev,cluster,transformers]"
	$(INSTALL) --editable ".[kenlm]" || echo "KenLM did not compile: xstyle's own scorer stands in" >&2
	touch $@
