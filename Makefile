PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PORT ?= 9092
SEED ?= 0
FAULTS ?= 200
INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
DEPENDENCIES = $(PYTHON) -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')"

.PHONY: demo test lint lowest chaos slow bench broker image arm

demo: $(VENV)/.runtime
	@$(BIN)/ccrwatch demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The demo, and a worker that joins under load, on the lowest version that pyproject.toml allows of each dependency.
lowest: export NUMBA_CACHE_DIR = $(abspath $(VENV))/lowest/kernels
lowest: $(VENV)/lowest/.ready
	$(VENV)/lowest/bin/pytest -m '' tests/worker/test_demo.py tests/kafka/test_joining.py

# SEED may list several, and each gets so many FAULTS on a cluster of its own.
chaos: slow $(SEED:%=chaos-seed-%)

slow: $(VENV)/.dev
	$(BIN)/pytest -m slow

chaos-seed-%: $(VENV)/.dev
	$(BIN)/python -m tests.kafka.chaos --seed $* --faults $(FAULTS)

bench: $(VENV)/.bench $(VENV)/quix/.ready $(VENV)/compilers/.ready
	$(BIN)/python -m benchmarks.speed --seed $(SEED) $(PARTS)

broker: $(VENV)/.runtime
	@$(BIN)/python -m tests.kafka.broker $(PORT)

# Build the image, on BASE if that is given, and run it against a real broker.
image: $(VENV)/.dev
	BASE='$(BASE)' $(BIN)/pytest --capture no tests/deploy/check_image.py

# The released samples and the recorded runs, on an emulated arm64.
arm: | $(BIN)/pip
	$(DEPENDENCIES) > $(VENV)/dependencies.txt
	PATH="$(abspath $(BIN)):$$PATH" tests/arm/emulate $(VENV)/arm64 $(VENV)/dependencies.txt \
		-m pytest tests/arm tests/worker/released

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ccrwatch needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/lowest/.ready: pyproject.toml | $(BIN)/pip
	$(PYTHON) -m venv --clear $(@D)
	$(DEPENDENCIES) | sed 's/>=/==/' > $(@D)/lowest.txt
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile --only-binary :all: \
		--requirement $(@D)/lowest.txt hypothesis pytest
	@touch $@

# Quix Streams needs an older Kafka client than the constraints allow.
$(VENV)/quix/.ready: | $(BIN)/pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check quixstreams==3.28.1 vowpalwabbit==9.11.9 msgpack numpy
	@touch $@

# lleaves needs an older llvmlite than numba does. tl2cgen needs gcc.
$(VENV)/compilers/.ready: | $(BIN)/pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check lleaves==1.3.0 llvmlite==0.44.0 tl2cgen==1.0.0 treelite==4.1.2
	@touch $@

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@
