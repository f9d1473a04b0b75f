PYTHON ?= python3
BIN := .venv/bin
LOCK := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

.PHONY: run install test lint bench-tools lock

run: install
	$(BIN)/everlearn serve

install: .venv/server.installed

test: .venv/dev.installed
	$(BIN)/python -m compileall -q app migrations  # or each test server may compile it again
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-tools: .venv/bench.installed

.venv/%.installed: requirements/%.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement $< --editable .
	touch $@

# Needs uv. Every list takes its versions from the fullest one.
lock:
	$(LOCK) pyproject.toml --extra text --extra postgres --group test --group lint --group bench -o requirements/bench.txt
	$(LOCK) pyproject.toml -c requirements/bench.txt --extra text --extra postgres --group test --group lint -o requirements/dev.txt
	$(LOCK) pyproject.toml -c requirements/bench.txt --extra postgres -o requirements/image.txt
	$(LOCK) pyproject.toml -c requirements/bench.txt -o requirements/server.txt
