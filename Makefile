PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo lint test test-all gpu dist

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/python examples/make_clip.py build/clip.mp4
	$(BIN)/smartsight ask build/clip.mp4 "Describe this video in one sentence." --seed 0 --report build/why.html

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" --numprocesses 2

test-all: lint
	$(BIN)/pytest

gpu: install
	REQUIRE_CUDA=1 $(BIN)/pytest -m needs_cuda
	$(BIN)/python benchmarks/gpu.py

dist: install
	$(BIN)/python -m build
