PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-quick test-floors lint regenerate pin
.PHONY: benchmark-alerts benchmark-speed benchmark-corrections

demo: $(VENV)/.run
	$(BIN)/fairgauge demo $(ARGS)

# tests/support/scheduling.py forms the groups and puts them in order.
PYTEST := pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder
# A third process uses the time that the others spend waiting for their servers.
test: $(VENV)/.dev $(VENV)/kafka/.done $(VENV)/spark-kafka/.done $(VENV)/spark-floor/.done
	$(BIN)/$(PYTEST) --numprocesses 3 $(ARGS)

# Leaves out the tests that start a server, train models or check the deployment files.
QUICK := -m 'not server' --ignore tests/mitigate --ignore tests/deploy --ignore tests/spark \
	--ignore tests/demo --ignore tests/formats/test_saved_corrections.py
test-quick: $(VENV)/.dev
	$(BIN)/$(PYTEST) $(QUICK) $(ARGS)

# The quick tests of the code that calls libraries, and those of HTTP, on the lowest versions that
# pyproject.toml allows. The other tests try more cases of the same calls.
FLOORS := $(VENV)/floors
ON_FLOORS := auditing cli client config counts formats measure notify read report send \
	policy/test_verdicts.py policy/test_estimates.py store/test_store.py store/test_erasure.py \
	sources/test_many_files.py sources/test_sql_hashing.py
test-floors: $(FLOORS)/.done
	$(FLOORS)/bin/$(PYTEST) $(QUICK) $(ON_FLOORS:%=tests/%) \
		--ignore tests/report/test_period_cohorts.py $(ARGS)
	$(FLOORS)/bin/pytest tests/service/test_http.py -k 'not postgres' $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark-alerts: $(VENV)/.run
	$(BIN)/python benchmarks/alerts.py $(ARGS)

benchmark-speed: $(VENV)/.dev $(VENV)/kafka/.done $(VENV)/peers/.done
	FAIRGAUGE_PEERS_PYTHON=$(VENV)/peers/bin/python $(BIN)/python benchmarks/speed $(ARGS)

benchmark-corrections: $(VENV)/.dev
	$(BIN)/python benchmarks/corrections.py

# Rewrites the JSON Schemas and the table of gauges in docs/, and the sample log in examples/.
regenerate: $(VENV)/.dev
	$(BIN)/pytest --regenerate -k current

# Pins the newest versions that pyproject.toml allows. Needs uv.
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pin:
	$(COMPILE) pyproject.toml --all-extras --upgrade --output-file requirements/pins.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"fairgauge needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml requirements/pins.txt | $(BIN)/python
	@echo "Installing fairgauge into $(VENV). This happens once."
	$(PIP) --constraint requirements/pins.txt --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.run
	$(PIP) --no-compile --constraint requirements/pins.txt --editable '.[dev]'
	@touch $@

$(FLOORS)/.done: pyproject.toml requirements/pins.txt | $(BIN)/python
	$(BIN)/python -m venv --clear $(@D)
	$(BIN)/python requirements/floors.py >$(@D)/floors.txt
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
		--constraint $(@D)/floors.txt --editable '.[test]'
	@touch $@

# Apache Kafka's jars, which the tests and benchmarks start with `java`.
$(VENV)/kafka/.done: requirements/pom.xml | $(BIN)/python
ifeq ($(shell command -v mvn),)
	@echo "Apache Kafka needs Java 17 and Maven. Without them, the tests that use it skip."
else
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies \
		-DoutputDirectory="$(abspath $(@D))"
	@touch $@
endif

$(VENV)/spark-kafka/.done: requirements/spark-kafka.xml $(VENV)/.dev
ifneq ($(shell command -v mvn),)
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DincludeScope=runtime \
		-Dspark.version=$$($(BIN)/python -c 'import pyspark; print(pyspark.__version__)') \
		-DoutputDirectory="$(abspath $(@D))"
	@touch $@
endif

# The lowest Spark that pyproject.toml allows, with Delta, which has no release for the newest.
$(VENV)/spark-floor/.done: requirements/spark-delta.xml pyproject.toml | $(BIN)/python
ifneq ($(shell command -v mvn),)
	rm -rf $(@D)
	$(PIP) --no-compile --no-deps --target $(@D) \
		"pyspark==$$(sed -n 's/.*"pyspark>=\(.*\)".*/\1/p' pyproject.toml)"
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies \
		-DincludeGroupIds=io.delta,io.unitycatalog -DoutputDirectory="$(abspath $(@D))/delta"
	@touch $@
endif

# The peers need other versions of pandas and more, so they have an environment of their own.
$(VENV)/peers/.done: benchmarks/peers/requirements.txt | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
