BIN := .venv/bin
PREFIX ?= $(HOME)/.local
APP = $(PREFIX)/share/purrallel-app

.PHONY: setup install demo test test-all lint reference cluster-secrets

# create-venv DIRECTORY: keep a virtual environment that has the right Python, or else replace it.
create-venv = "$(1)/bin/python$$(cat .python-version)" -c '' 2>/dev/null || \
	{ python=$$(sh scripts/find-python) && "$$python" -m venv --clear "$(1)"; }

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt .python-version
	@$(call create-venv,.venv)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

install:
	@$(call create-venv,$(APP))
	"$(APP)/bin/pip" install --quiet --constraint constraints.txt .
	@mkdir -p "$(PREFIX)/bin" && ln -sf "$(APP)/bin/purrallel" "$(PREFIX)/bin/purrallel"
	@echo "Installed $$("$(PREFIX)/bin/purrallel" --version) in $(PREFIX)/bin."
	@case ":$$PATH:" in *":$(PREFIX)/bin:"*) ;; *) echo "Add that directory to your PATH." ;; esac

demo: setup
	$(BIN)/purrallel demo

# A worker takes whole files, the longest levels first. There are more workers than two cores,
# since a test of a stack spends much of its time waiting.
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
LEVELS := tests/e2e tests/integration tests/unit

test: setup
	$(PYTEST) --numprocesses 4 -m "not slow" $(LEVELS)

test-all: setup
	$(PYTEST) --numprocesses 4 tests/slow $(LEVELS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: setup
	$(BIN)/python -m purrallel.transport.cli.reference > docs/reference.md

SECRETS := POSTGRES_PASSWORD BOARD_PASSWORD LINK_PASSWORD TEMPORAL_PASSWORD BOARD_SECRET \
	LINK_SECRET OWNER_TOKEN PROPOSER_TOKEN VALIDATOR_TOKEN PROMOTER_TOKEN
HOST = localhost
BIND = 127.0.0.1
NAME = $(if $(shell echo '$(HOST)' | tr -d 0-9.),DNS,IP):$(HOST)

# What docker-compose.yml needs. The directory is private, and its files are for the containers' user.
cluster-secrets:
	@test ! -e .env -a ! -e secrets || { echo ".env or secrets/ exists, so nothing was written."; exit 1; }
	@mkdir -m 700 secrets && mkdir secrets/promoter
	@openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825 -subj /CN=purrallel \
		-addext "subjectAltName=DNS:board-1,DNS:board-2,DNS:link,DNS:localhost,IP:127.0.0.1,$(NAME)" \
		-keyout secrets/key.pem -out secrets/cert.pem 2> /dev/null && chmod 644 secrets/*.pem
	@umask 077; { echo HOST=$(HOST); echo BIND=$(BIND); for each in $(SECRETS); do echo $$each=$$(openssl rand -hex 32); done; } > .env
	@echo "Wrote .env and secrets/. Keep a copy: a backup cannot be restored without BOARD_SECRET."
