PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test lint bench experiments wheels

demo: $(READY)
	mkdir -p out
	$(BIN)/jaxreg sweep data/diabetes.csv --steps 5000 --plot out/curves.png

test: $(READY)
	$(BIN)/python -m pytest -q -n 2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(READY)
	$(BIN)/python -m benchmarks

experiments: $(READY)
	$(BIN)/python -m experiments

# For scripts/gpu.sh, on a machine that has Python 3.12 and no network.
wheels:
	$(PYTHON) -m pip download --quiet --no-deps --dest .wheels --only-binary=:all: --python-version 3.12 \
		--platform manylinux2014_x86_64 --platform manylinux_2_28_x86_64 $$(cut -d' ' -f2 scripts/wheels.txt)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
