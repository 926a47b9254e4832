PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/installed-audio
	$(BIN)/kandev serve $(ARGS)

test: .venv/installed-audio,cluster,dev
	$(BIN)/pytest -n 2 $(ARGS)
	TEST_DATABASE=postgresql $(BIN)/pytest -n 2 $(ARGS)

lint: .venv/installed-audio,cluster,dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/django-admin makemigrations --check --dry-run --settings tests.settings --pythonpath .

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
