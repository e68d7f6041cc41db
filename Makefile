PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint reference

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/hilum demo

test: lint .tools/minio/bin/minio
	PATH="$(CURDIR)/.tools/minio/bin:$$PATH" $(BIN)/pytest

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.installed
	$(BIN)/python -m hilum.spec.reference > docs/spec.md

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev-installed: .venv/.installed
	$(PIP) --editable '.[dev]'
	touch $@

.tools/minio/bin/minio:
	@if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/minio" --channel conda-forge minio-server; \
	else \
		echo "No micromamba to install MinIO with: S3 tests run only if minio is on PATH."; \
	fi
