"""The paper's experiments beyond the main comparison. Importing this does not import torch."""

STUDIES = {
    "synthetic": "benchmark.studies.synthetic:Synthetic",
    "depth": "benchmark.studies.depth:Depth",
    "truncation": "benchmark.studies.grids:Truncation",
    "shift": "benchmark.studies.shift:Shift",
    "ood": "benchmark.studies.shift:OutOfDistribution",
    "width": "benchmark.studies.grids:Width",
    "width-mlp": "benchmark.studies.grids:WidthOfMlp",
    "continual": "benchmark.studies.continual:ContinualLearning",
    "mc-dropout": "benchmark.studies.mc_dropout:Tuned",
    "poster": "benchmark.studies.mc_dropout:Poster",
}
