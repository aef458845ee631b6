# The environment in which Binder runs the chapters. postBuild adds the book's own package.
name: psec
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - numpy>=2
  - scipy
  - pandas
  - matplotlib-base
  - pytorch-cpu
  - cloudpickle
  - filelock
  - joblib
  - threadpoolctl
  - tqdm
  - ipywidgets
  - jupyterlab
  - pip
  - pip:
      - gymnasium[mujoco]==1.4.0
      - icu-sepsis==2.0.1
      - jupytext
      - pybtex
