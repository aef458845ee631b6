"""The chapters as plain Jupyter notebooks, for Binder, `make lab` and the download button."""
