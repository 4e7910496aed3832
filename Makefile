PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
PIP = $(VENV)/bin/python -m pip install --quiet

.PHONY: demo test lint bench clean

demo: $(VENV)/.installed
	$(VENV)/bin/scantid demo

test: $(VENV)/.installed $(VENV)/.test
	$(VENV)/bin/python -m pytest -q

lint: $(VENV)/.installed $(VENV)/.test $(VENV)/.lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: $(VENV)/.installed $(VENV)/.bench
	$(PIP) --no-build-isolation higher-spectrum==0.4.0  # its C core needs NumPy at hand
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(VENV)/bin/python -m pytest -q bench $(ONLY:%=-k "%")

clean:
	rm -rf build dist $(VENV)

# An editable install: it rebuilds on import, as long as the venv is on PATH.
$(VENV)/.installed: $(VENV)/.build
	$(PIP) --no-build-isolation -Cbuild-dir=build/editable -e .
	touch $@

$(VENV)/.build $(VENV)/.test $(VENV)/.lint $(VENV)/.bench: pyproject.toml | $(VENV)/.created
	$(PIP) --group $(subst .,,$(@F))
	touch $@

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) "pip>=25.1"
	touch $@
