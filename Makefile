PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run test lint lock

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

run: install
	$(BIN)/lacuna serve --demo

test: install
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pin what is installed in .venv. torch's pin leaves out its build, so that each platform takes its own.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' | grep -viE '^(nvidia|cuda|triton)' > constraints.txt
