# TensorFlow, LiteRT and ONNX Runtime have no build for Python 3.15 yet.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
# Compiling all the libraries makes the first command start sooner.
COMPILE ?= --compile-bytecode
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint pin

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt \
		$(COMPILE) --editable ".[all]" --group dev
	touch $@

demo: install
	$(BIN)/edgecls demo

test: lint
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Move every pinned version to its newest release. TensorFlow pins h5py itself, differently for
# each Python.
pin: install
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --upgrade --universal \
		--no-emit-package h5py --python-version 3.11 --no-header --no-annotate --quiet \
		--output-file constraints.txt
	sed -i -E "s/ and platform_machine != 'armv[78]l'//g; s/ ; python_full_version < '3.15'$$//" constraints.txt
