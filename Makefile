PYTHON ?= python3
VENV ?= .venv
# The public data sets that the benchmarks read: see docs/accuracy.md.
DATA ?= data
# How many processes run the tests.
JOBS ?= 2
# The panel of real series: see bench/panel.py.
PANEL ?= $(DATA)/panel

export PATH := $(abspath $(VENV))/bin:$(PATH)
RUN = $(VENV)/bin/python -m

.PHONY: demo test lint bench bench-accuracy bench-panel bench-speed bench-papers soak fuzz

demo: $(VENV)/.demo
	$(RUN) hdcast demo -o demo

test: $(VENV)/.test $(VENV)/.mpremote
	$(RUN) pytest --numprocesses $(JOBS) --dist worksteal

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
	$(RUN) bench.alarms --panel $(PANEL)

bench-speed: $(VENV)/.bench
	$(RUN) bench.peers --data $(DATA)
	$(RUN) bench.peers --data $(DATA) --horizon 10
	$(RUN) bench.served --data $(DATA)
	$(RUN) bench.calls
	$(RUN) bench.host --data $(DATA)
	$(RUN) bench.host --only scaling --series 1 --rows 10000 100000 --horizons 24 240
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

# The oldest mpremote that pyproject.toml allows and the newest, release candidates included.
OLDEST_MPREMOTE = $(shell sed -n 's/.*"mpremote>=\([0-9.]*\).*/\1/p' pyproject.toml)
INSTALL_APART = $(RUN) pip install --quiet --no-deps --target

$(VENV)/.mpremote: pyproject.toml | $(VENV)/.test
	rm -rf $(VENV)/mpremote
	$(INSTALL_APART) $(VENV)/mpremote/oldest mpremote==$(OLDEST_MPREMOTE)
	$(INSTALL_APART) $(VENV)/mpremote/newest --pre mpremote
	touch $@
