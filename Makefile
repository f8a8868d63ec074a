PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint lock install

demo: install
	$(BIN)/potluck demo

install: .venv/requirements.installed

# Three at once even on two cores, because many tests wait on a service.
test: .venv/requirements-dev.installed
	$(BIN)/potluck image build
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: .venv/requirements-dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Run after changing the dependencies in pyproject.toml.
COMPILE := $(BIN)/uv pip compile --quiet --system-certs pyproject.toml \
	--python-version $(file < .python-version) --generate-hashes --no-header --no-annotate
lock:
	$(COMPILE) --extra postgres --group dev -o requirements-dev.txt
	$(COMPILE) --extra postgres --group build -c requirements-dev.txt -o requirements.txt

.venv/%.installed: %.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Potluck needs Python 3.15 or later; name one with `make PYTHON=...`")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --require-hashes -r $<
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation -e .
	touch $@
