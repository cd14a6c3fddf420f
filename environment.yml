# From the root of a clone: conda env create -f environment.yml
name: depthbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - netifaces  # hpbandster needs it
  - pip
  - pip:
      - --constraint constraints.txt
      - hpbandster
      - --editable .[dev,rivals,optuna]
