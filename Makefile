PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: verify test lint bench docs site test-xla

verify: .venv/core
	$(BIN)/cfinv verify

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python scripts/check_docstrings.py
	$(BIN)/lint-imports
	$(BIN)/mypy

# One benchmark alone: make bench ONLY=exact
bench: .venv/bench
	$(BIN)/python -m benchmarks $(ONLY)

# The generated pages: the table of dropped hypotheses, the reference, the text results and the figures.
docs: .venv/dev
	$(BIN)/python scripts/write_docs.py
	$(BIN)/python scripts/write_results.py
	$(BIN)/python scripts/draw_examples.py

# The manual as a site, in site/. A broken link or anchor is an error.
site: .venv/dev
	$(BIN)/mkdocs build

# Training on torch-xla's CPU device. It pins its own torch, so it gets its own environment.
XLA_ENV ?= .venv-xla
test-xla:
	$(PYTHON) -m venv $(XLA_ENV)
	$(XLA_ENV)/bin/python -m pip install --quiet torch==2.9.0 torch_xla==2.9.0 pytest hypothesis --editable '.[text]'
	PJRT_DEVICE=CPU $(XLA_ENV)/bin/pytest --quiet tests/textexp/training/test_xla.py

.venv/core: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/dev: .venv/core
	$(INSTALL) --editable '.[text,ray,endpoint,dev]'
	touch $@

.venv/bench: .venv/dev
	$(INSTALL) --editable '.[bench]'
	touch $@
