PYTHON ?= python3
BIN := .venv/bin
# Twice CI's cores, because tests often wait.
WORKERS ?= 4

.PHONY: run demo test test-sqlite test-postgresql test-quick bench agents lint messages dev tools

run: .venv/installed-audio
	$(BIN)/kandev serve $(ARGS)

demo: .venv/installed-audio
	$(BIN)/kandev demo $(ARGS)

test: dev
	-$(MAKE) tools
	$(MAKE) --jobs=2 --keep-going test-sqlite test-postgresql

test-sqlite: dev
	$(BIN)/pytest -n $(WORKERS) $(ARGS)

test-postgresql: dev
	TEST_DATABASE=postgresql $(BIN)/pytest -n $$((($(WORKERS) + 1) / 2)) $(ARGS)

test-quick: dev
	$(BIN)/pytest -n $(WORKERS) --quick $(ARGS)

bench: dev
	$(BIN)/pytest -qs tests/benchmarks/growth.py tests/benchmarks/suggestions.py
	TEST_DATABASE=postgresql $(BIN)/pytest -qs tests/benchmarks/growth.py

# All six real agents, and the table in docs/agents.md. Two of them need Node.js 22.
agents: dev
	node -e 'process.exit(+(parseInt(process.versions.node) < 22))' || test -d .tools/node22 || \
		micromamba create --yes --prefix $(CURDIR)/.tools/node22 --override-channels --channel conda-forge nodejs=22
	$(BIN)/python -m tests.support.real_agents all
	TEST_AGENTS=opencode $(BIN)/pytest tests/browser/test_real_agent.py
	TEST_AGENTS=all $(BIN)/pytest tests/agents -n 2 --junitxml .tools/agents/results.xml $(ARGS); status=$$?; \
		$(BIN)/python -m tests.agents.table .tools/agents/results.xml && exit $$status

lint: dev tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/django-admin makemigrations --check --dry-run --settings tests.settings --pythonpath .
	.tools/node_modules/.bin/tsc --project .ci/tsconfig.json
	$(BIN)/python .ci/catalogs.py check

messages: dev
	$(BIN)/python .ci/catalogs.py extract $(ARGS)
	$(BIN)/python .ci/build_hook.py

dev: .venv/installed-audio,cluster,dev

# For checks and tests only. Without npm, the tests that need these are skipped.
tools: .tools/installed
	$(PYTHON) -m tests.support.real_agents codex opencode

.tools/installed: Makefile
	npm install --prefix .tools --no-save --no-package-lock --ignore-scripts --no-audit --no-fund \
		axe-core@4 typescript@5 @octokit/openapi@24
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
