PYTHON ?= python3
BIN := .venv/bin
# Importing these compiles most of Numba's kernels, which the first start would otherwise wait for.
KERNELS := lacuna.api.server, lacuna_workers.tasks.recommender, lacuna_workers.tasks.imputer

.PHONY: install run test lint lock lowest

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -c 'import $(KERNELS)'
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

# Run the tests with every dependency at the lowest version that pyproject.toml allows.
lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	sed -nE 's/^    "([a-z-]+)(\[[a-z]+\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml > .venv-lowest/bounds.txt
	.venv-lowest/bin/pip install --constraint .venv-lowest/bounds.txt --editable '.[dev]'
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-lowest/kernels .venv-lowest/bin/pytest --numprocesses=2 --dist=loadfile

# Pin what is installed in .venv. torch's pin leaves out its build, so that each platform takes its own.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' | grep -viE '^(nvidia|cuda|triton)' > constraints.txt
