PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/bin

.PHONY: demo test lint docs setup redis

demo: setup
	$(BIN)/fairloop demo

test: setup
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The reference of every public call, from the docstrings. CFA's and CLOVER's pages need the `torch` extra.
docs: .venv/installed
	$(BIN)/python scripts/reference.py build/reference

setup: .venv/installed redis

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit("Fairloop needs Python 3.11 or later: make PYTHON=..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

redis:
	@sh scripts/install-redis.sh

include $(wildcard scripts/*.mk)
