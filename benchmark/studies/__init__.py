"""The paper's experiments beyond the main comparison. Importing this does not import torch."""

STUDIES = {
    "synthetic": "benchmark.studies.synthetic:Synthetic",
    "as-published": "benchmark.studies.as_published:AsPublished",
    "depth": "benchmark.studies.depth:Depth",
    "truncation": "benchmark.studies.depth:Truncation",
    "shift": "benchmark.studies.shift:Shift",
    "ood": "benchmark.studies.shift:OutOfDistribution",
    "width": "benchmark.studies.depth:Width",
    "width-mlp": "benchmark.studies.depth:WidthOfMlp",
    "continual": "benchmark.studies.continual:ContinualLearning",
    "mc-dropout": "benchmark.studies.mc_dropout:Tuned",
    "poster": "benchmark.studies.mc_dropout:Poster",
}
