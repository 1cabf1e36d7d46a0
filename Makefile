# make run     set up, then run the implementation and order experiments (ARGS="--env cosql ...")
# make test    set up, then lint, check types and test
# make viz     Kedro-Viz, on loopback
# make mlflow  the MLflow UI, on loopback
# make lock    pin the versions again, after a change to pyproject.toml

PYTHON ?= $(shell for each in python3 python3.13 python3.12 python3.11; do \
	$$each -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null \
	&& echo $$each && break; done)
BIN := .venv/bin
VIZ_PORT ?= 4141
MLFLOW_PORT ?= 5000

.PHONY: run test viz mlflow lock postgres

run: postgres
	@$(BIN)/kedro run $(ARGS)

test: postgres
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy -n 2
	$(BIN)/pytest -q -n 2 --dist loadfile

viz: .venv/installed
	$(BIN)/kedro viz run --host 127.0.0.1 --port $(VIZ_PORT) $(ARGS)

# With one worker and no job runner it starts in a quarter of the time.
mlflow: .venv/installed
	MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false $(BIN)/mlflow ui --host 127.0.0.1 --port $(MLFLOW_PORT) \
		--workers 1 --backend-store-uri "$${MLFLOW_TRACKING_URI:-sqlite:///mlflow.db}"

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate --output-file requirements.lock pyproject.toml

postgres: .venv/installed
	@scripts/install-postgres

.venv/installed: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		-r requirements.lock -e '.[dask,dev]'
	$(BIN)/python -m compileall -q src
	@touch $@

$(BIN)/uv:
	@test -n "$(PYTHON)" || { echo "plancast needs Python 3.11 to 3.13: make PYTHON=PATH"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv==0.14.0
