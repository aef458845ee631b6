PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# Notebook kernels are started by the name `python`, which must be this environment's.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: book lab test test-slow test-browser test-binder lint assignments grade bench clean

# The font cache is built here because its notice, inside a chapter, would count as a warning.
$(READY): pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/python -c "import matplotlib.font_manager"
	touch $@

# Sphinx forgets a page's warnings once it has cached the page, so a failure clears the cache.
book: $(READY)
	$(BIN)/jupyter-book build . -W -n --keep-going || { rm -rf _build/.doctrees; exit 1; }

lab: $(READY)
	$(BIN)/python -m tools.notebooks
	$(BIN)/jupyter lab notebooks $(LAB_OPTIONS)

test: $(READY)
	$(BIN)/pytest -q

test-slow: $(READY)
	$(BIN)/pytest -q -m slow

test-browser: book
	$(BIN)/pytest -q -m browser

test-binder: $(READY)
	$(BIN)/python -m tools.binder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m tools.lint_notebooks
	$(BIN)/mypy

assignments: $(READY)
	$(BIN)/python -m tools.build_assignments

grade: $(READY)
	$(BIN)/python -m tools.grade "$(ASSIGNMENT)" "$(SUBMISSIONS)" --out "$(or $(OUT),grades.csv)"

bench: $(READY)
	$(BIN)/pip install --quiet quantecon
	test -d _build/peers || $(BIN)/pip install --quiet --no-deps --target _build/peers d3rlpy==2.8.1 \
	  gym gym_notices structlog colorama dataclasses-json 'marshmallow<4' typing-inspect mypy_extensions
	$(BIN)/python -m benchmarks $(ONLY)

clean:
	rm -rf _build dist
