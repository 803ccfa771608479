VENV ?= .venv
BIN := $(abspath $(VENV))/bin
OWN_UV := $(CURDIR)/.tools/uv/bin/uv
UV := $(or $(shell cd / && uv --version >/dev/null 2>&1 && command -v uv),$(OWN_UV))
# mypy and import-linter read the installed layout: a tree of links to the source files.
LINKS = build/__editable__.protolens-*
SOURCE_FOLDERS := $(shell find audit cli data export protolens runtime schemas service training \
	-type d ! -name __pycache__)

.PHONY: demo test lint check-deploy install kserve-client

demo: install
	$(BIN)/protolens up $(ARGS)

# Most tests keep only one core busy, so a few files run at once, each with one thread for torch.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(LINKS) && $(BIN)/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache
	cd $(LINKS) && $(BIN)/lint-imports --config $(CURDIR)/pyproject.toml --no-cache

# The image, manifests, alerts and Bento, with real programs. See docs/deployment.md.
check-deploy: install
	tests/deploy/install.sh $(CURDIR)/.tools/kube
	PATH="$(CURDIR)/.tools/kube/bin:$$PATH" $(BIN)/pytest -s -o python_files='check_*.py' tests/deploy $(ARGS)

# KServe needs an older Python and older libraries than ours, so its client lives apart.
kserve-client: | $(UV)
	$(UV) venv --quiet --allow-existing --no-project --python '>=3.10,<3.13' .tools/kserve
	$(UV) pip install --quiet --python .tools/kserve kserve==0.21.0

install: $(VENV)/installed

# A folder changes when it gains or loses a file, and the links must then be made again.
$(VENV)/installed: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt $(SOURCE_FOLDERS)
	$(UV) pip install --quiet --python $(VENV) --constraint constraints.txt --editable '.[dev]' \
		--reinstall-package protolens --config-settings-package protolens:editable_mode=strict
	touch $@

# uv finds the Python that .python-version names, or downloads it.
$(VENV)/pyvenv.cfg: .python-version | $(UV)
	@$(UV) venv --quiet --clear $(VENV) 2>/dev/null || \
	{ echo "Install Python $$(cat .python-version), for example with: uv python install" >&2; exit 1; }

# From /, where pyenv does not insist on this project's version.
$(OWN_UV):
	@cd / && python3 -m venv $(CURDIR)/.tools/uv && $(dir $@)pip install --quiet uv || \
	{ echo "Install uv, or a python3 that has venv and pip." >&2; exit 1; }
