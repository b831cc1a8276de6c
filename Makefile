# For working on the project, on Linux. To install the packages, see docs/install.md.

PYTHON ?= python3
# `dev` builds quickly. `make bench` uses `release`.
PROFILE ?= dev

BIN := .venv/bin
OUTPUT_DIRECTORY := target/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
CRATES := --locked --workspace --features chap-uniffi/bindgen
PYTHON_ADAPTERS := $(patsubst %/pyproject.toml,%,$(wildcard adapters/*/pyproject.toml))
NODE_DIRECTORIES := bindings-node adapters/ai-sdk tests/agents/js tests/proof/provider

export PYO3_BUILD_EXTENSION_MODULE := 1
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python
export CHAP_PROFILE := $(PROFILE)
export CHAP_BUILD_DIR := $(notdir $(OUTPUT_DIRECTORY))

.PHONY: demo example test lint format bench setup build

demo:
	cargo run --locked --profile $(PROFILE) -p chap-cli -- demo

example: build .venv/installed
	$(BIN)/python adapters/llama-index/examples/01-approve-edit-reject.py

test: setup
	$(BIN)/python tests/support/postgres.py -- cargo test $(CRATES) --profile $(PROFILE)
	cd bindings-node && npm test
	cd adapters/ai-sdk && npm test
	$(BIN)/pytest tests $(PYTHON_ADAPTERS:%=%/tests) --ignore tests/browser --ignore tests/install
# Separate, since Playwright keeps an event loop running.
	$(BIN)/pytest tests/browser
# Last, since installing builds into target/ too.
	$(BIN)/pytest tests/install

# Setting up compiles the TypeScript, which checks its types.
lint: setup
	cargo fmt --check
	cargo clippy $(CRATES) --all-targets -- --deny warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy bindings-python/python $(PYTHON_ADAPTERS:%=%/src) bindings-python/backend.py benches tools examples
	for directory in $(wildcard $(PYTHON_ADAPTERS:%=%/examples)); do $(BIN)/mypy $$directory || exit; done
	$(BIN)/python tools/check_imports.py
	npm run lint

format: setup
	cargo fmt
	$(BIN)/ruff format
	npm run format
	$(BIN)/python tools/generate.py
	$(BIN)/python tools/chart.py

bench:
	$(MAKE) setup PROFILE=release
	CHAP_BUILD_DIR=release $(BIN)/python -m benches $(GROUPS)

setup: build .venv/installed .venv-reference/installed node_modules/.package-lock.json \
  $(NODE_DIRECTORIES:%=%/node_modules/.package-lock.json)
	cd bindings-node && npm run build:js
	cd adapters/ai-sdk && npm run build

# One cargo run for everything, so that each dependency is compiled once.
build: | .venv
	cargo build $(CRATES) --profile $(PROFILE) --bins --lib --examples
	install $(OUTPUT_DIRECTORY)/chap $(BIN)/chap
	install $(OUTPUT_DIRECTORY)/lib_native.so bindings-python/python/chap_coordinator/_native.abi3.so
	! command -v node >/dev/null || install $(OUTPUT_DIRECTORY)/libchap_node.so bindings-node/chap.linux-$$(node -p process.arch)-gnu.node

.venv .venv-reference:
	$(PYTHON) -m venv $@

# With their dependencies, the adapters would bring in the reference coordinator.
.venv/installed: $(wildcard requirements/*.txt) | .venv
	$(BIN)/pip install --quiet $(addprefix -r ,$^)
	$(BIN)/pip install --quiet --no-deps $(PYTHON_ADAPTERS:%=-e %)
	echo $(CURDIR)/bindings-python/python > $$(echo .venv/lib/*/site-packages)/chap_coordinator.pth
	touch $@

.venv-reference/installed: requirements/reference/peers.txt | .venv-reference
	.venv-reference/bin/pip install --quiet -r $<
	touch $@

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci

node_modules/.package-lock.json: package-lock.json
	npm ci
