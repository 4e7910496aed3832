PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
PIP = $(VENV)/bin/python -m pip install --quiet
BUILD ?= -Cbuild-dir=build/editable
SANITIZERS = -Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Db_lundef=false -Csetup-args=-Ddebug=true

.PHONY: demo test lint wheel portable sanitize bench clean

demo: $(VENV)/.installed
	$(VENV)/bin/scantid demo

test: $(VENV)/.installed $(VENV)/.test
	$(VENV)/bin/python -m pytest -q

lint: $(VENV)/.installed $(VENV)/.test $(VENV)/.lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# Builds the sdist, and the wheel from it, into dist/; then tries them as a user would.
wheel: $(VENV)/.wheel
	PYTHON=$(abspath $(VENV))/bin/python tools/try-wheel

# Needs clang and aarch64-linux-gnu-gcc, on x86-64.
portable:
	for compiler in "clang" "clang -mavx2 -mfma" "clang -march=x86-64-v4" aarch64-linux-gnu-gcc; do \
	  for source in csrc/*.c; do \
	    $$compiler -std=c11 -O2 -Wall -Wextra -Werror -Wno-pass-failed -DST_ISA=baseline -c $$source -o /dev/null || exit; \
	  done; \
	done

# The tests under AddressSanitizer and UndefinedBehaviorSanitizer, with Cython's bounds checks.
sanitize:
	$(MAKE) VENV=build/sanitize-venv BUILD="-Cbuild-dir=build/sanitize $(SANITIZERS)" build/sanitize-venv/.installed build/sanitize-venv/.test
	PATH="$(abspath build/sanitize-venv)/bin:$$PATH" LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$(cc -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	  build/sanitize-venv/bin/python -m pytest -q --capture=sys

bench: $(VENV)/.installed $(VENV)/.bench
	$(PIP) --no-build-isolation higher-spectrum==0.4.0  # its C core needs NumPy at hand
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(VENV)/bin/python -m pytest -q bench $(ONLY:%=-k "%")

clean:
	rm -rf build dist $(VENV)

# An editable install: it rebuilds on import, as long as the venv is on PATH.
$(VENV)/.installed: $(VENV)/.build
	$(PIP) --no-build-isolation $(BUILD) -e .
	touch $@

$(VENV)/.build $(VENV)/.test $(VENV)/.lint $(VENV)/.wheel $(VENV)/.bench: pyproject.toml | $(VENV)/.created
	$(PIP) --group $(subst .,,$(@F))
	touch $@

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) "pip>=25.1"
	touch $@
