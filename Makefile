# Every target sets up what it needs in a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo test lint test-oldest bench gpu schema

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/python examples/demo.py

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The runner's tests on the oldest supported transformers, which is laid over the installed one.
test-oldest: $(READY)
	$(BIN)/pip install --quiet --upgrade --no-deps --target $(VENV)/oldest 'transformers==5.17.*' 'huggingface-hub<2' 'tokenizers==0.23.*'
	PYTHONPATH=$(VENV)/oldest $(BIN)/pytest --disable-plugin-autoload tests/runner -m 'not real_model'

bench: $(READY)
	for name in speed memory growth guarantee trace_scale; do $(BIN)/python -m benchmarks.$$name || exit; done

gpu: $(READY)
	$(BIN)/pytest tests/runner/test_devices.py
	$(BIN)/python -m benchmarks.gpu

schema: $(READY)
	$(BIN)/python -c 'import json, vauq_guard; print(json.dumps(vauq_guard.Policy.model_json_schema(), indent=2))' > policies/policy.schema.json
