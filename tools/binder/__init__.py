"""A local trial of the Binder recipe: python -m tools.binder [CHAPTER ...]"""
