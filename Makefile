PYTHON ?= python3
VENV ?= .venv
# The public data sets that the benchmarks read: see docs/accuracy.md.
DATA ?= data
# The panel of real series: see bench/panel.py.
PANEL ?= $(DATA)/panel

export PATH := $(abspath $(VENV))/bin:$(PATH)
RUN = $(VENV)/bin/python -m

.PHONY: demo test lint bench bench-accuracy bench-panel bench-speed bench-papers soak fuzz

demo: $(VENV)/.demo
	$(RUN) hdcast demo -o demo

test: $(VENV)/.test
	$(RUN) pytest

lint: $(VENV)/.lint $(VENV)/.bench
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	lint-imports --no-cache

bench: $(VENV)/.bench
	$(RUN) bench.cycles --data $(DATA)
	$(RUN) bench.accuracy --only costs first_training --data $(DATA)

bench-accuracy: $(VENV)/.bench
	$(RUN) bench.accuracy --data $(DATA)
	$(RUN) bench.real_logs --data $(DATA)

bench-panel: $(VENV)/.bench
	$(RUN) bench.panel --panel $(PANEL) --start trained --costs
	$(RUN) bench.panel --panel $(PANEL) --start short cold
	$(RUN) bench.day_ahead --panel $(PANEL)

bench-speed: $(VENV)/.bench
	$(RUN) bench.peers --data $(DATA)
	$(RUN) bench.served --data $(DATA)
	$(RUN) bench.host --data $(DATA)
	$(RUN) bench.logs

bench-papers: $(VENV)/.bench
	$(RUN) bench.presets --data $(DATA)
	$(RUN) bench.flips --data $(DATA)
	$(RUN) bench.reghd --data $(DATA)
	$(RUN) bench.kalmanhd --data $(DATA)

soak: $(VENV)/.test
	$(RUN) bench.soak

fuzz: $(VENV)/.test
	$(VENV)/bin/python tests/fuzz.py

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(VENV)/bin/python
	$(RUN) pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(VENV)/bin/python
	$(RUN) pip install --quiet --editable '.[$*]'
	touch $@
