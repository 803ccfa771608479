PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint check-deploy install

demo: install
	$(BIN)/protolens up $(ARGS)

test: install
	$(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The image, manifests, alerts and Bento, with real programs. See docs/deployment.md.
check-deploy: install
	tests/deploy/install.sh $(CURDIR)/.tools/kube
	PATH="$(CURDIR)/.tools/kube/bin:$$PATH" $(BIN)/pytest -s -o python_files='check_*.py' tests/deploy $(ARGS)

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
