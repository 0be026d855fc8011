PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadfile
# Tests that install, kill or restart services of their own, fuzz one, or do a whole job in a browser.
SLOW := $(addprefix tests/processes/,packaging formats methods strategies analysis/test_fan_out.py campaign/test_text.py \
	$(patsubst %,service/test_%.py,bad_requests bucket_permissions faults object_store own_redis serve shipping side_by_side) \
	$(patsubst %,web/test_%.py,browser demo labeling_in_firefox managing tls_proxy) vendors/test_webhooks.py)

.PHONY: demo test test-slow test-library lint docs setup redis

demo: setup
	$(BIN)/fairloop demo

test: setup
	$(PYTEST) $(addprefix --ignore=,$(SLOW))

test-slow: setup
	$(PYTEST) $(SLOW)

test-library: .venv/installed
	$(PYTEST) --ignore=tests/processes -p no:schemathesis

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
