"""The paper's experiments beyond the main comparison. Importing this does not import torch."""

STUDIES = {
    "synthetic": "benchmark.studies.synthetic:Synthetic",
    "truncation": "benchmark.studies.grids:Truncation",
    "shift": "benchmark.studies.shift:Shift",
    "ood": "benchmark.studies.ood:OutOfDistribution",
    "width": "benchmark.studies.grids:Width",
    "continual": "benchmark.studies.continual:ContinualLearning",
    "mc-dropout": "benchmark.studies.mc_dropout:MCDropoutStudy",
}
