VENV ?= .venv
BIN := $(VENV)/bin
OWN_UV := $(CURDIR)/.tools/uv/bin/uv
UV := $(or $(shell cd / && uv --version >/dev/null 2>&1 && command -v uv),$(OWN_UV))

.PHONY: demo test lint check-deploy install kserve-client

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

# KServe needs an older Python and older libraries than ours, so its client lives apart.
kserve-client: | $(UV)
	$(UV) venv --quiet --allow-existing --no-project --python '>=3.10,<3.13' .tools/kserve
	$(UV) pip install --quiet --python .tools/kserve kserve==0.21.0

install: $(VENV)/installed

$(VENV)/installed: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	$(UV) pip install --quiet --python $(VENV) --constraint constraints.txt --editable '.[dev]'
	touch $@

# uv finds the Python that .python-version names, or downloads it.
$(VENV)/pyvenv.cfg: .python-version | $(UV)
	@$(UV) venv --quiet --clear $(VENV) 2>/dev/null || \
	{ echo "Install Python $$(cat .python-version), for example with: uv python install" >&2; exit 1; }

# From /, where pyenv does not insist on this project's version.
$(OWN_UV):
	@cd / && python3 -m venv $(CURDIR)/.tools/uv && $(dir $@)pip install --quiet uv || \
	{ echo "Install uv, or a python3 that has venv and pip." >&2; exit 1; }
