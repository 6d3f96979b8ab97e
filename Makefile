# Installs everything into .venv. It uses python3.14 if there is one, or else a later Python and a C compiler.
# Each candidate is also tried outside this directory, where .python-version does not restrict pyenv.
PYTHON ?= $(shell for python in python3.14 python3 python3.15; do for directory in . /; do \
	(cd $$directory && $$python -c 'import sys; assert sys.version_info >= (3, 14); print(sys.executable)') \
	2>/dev/null && exit; done; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable

.PHONY: install demo test lint

install: .venv/installed

# Each demo gets a new directory, since a run is never overwritten.
demo: .venv/installed
	@n=1; while [ -e runs/demo-$$n ]; do n=$$((n + 1)); done; set -ex; \
	$(BIN)/dcm run byzantine --out runs/demo-$$n; \
	$(BIN)/dcm audit runs/demo-$$n

test: .venv/installed-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# A new .python-version replaces the environment.
.venv/pyvenv.cfg: .python-version
	@test -n "$(PYTHON)" || { echo "dcm needs Python 3.14 or later: make PYTHON=/path/to/python"; exit 1; }
	"$(PYTHON)" -m venv --clear .venv

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) .
	@touch $@

.venv/installed-test: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) '.[test]'
	@touch $@ .venv/installed

.venv/installed-dev: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) '.[dev]'
	@touch $@ .venv/installed .venv/installed-test
