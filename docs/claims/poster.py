"""The claims of the poster on MC dropout. The study has one network for each seed, and so a folder for each."""

from collections.abc import Iterator

import pandas as pd

from docs.claims.judging import Measure, Read, claim, wide

STUDY = "study mc-dropout --preset standard --seed N", 5
FOLDERS = ("mc-dropout", "mc-dropout-seed1", "mc-dropout-seed2")


def _seeds(read: Read, table: str) -> pd.DataFrame:
    return pd.concat(read(folder, table).assign(seed=seed) for seed, folder in enumerate(FOLDERS))


@claim(20, "Poster: dropout curbs overfitting on little data.", *STUDY)
def curbs_overfitting(read: Read) -> Iterator[Measure]:
    rows = _seeds(read, "curves").query(
        "part == 'test' and step == step.max() and (prediction == 'mc' or rate == 0)"
    )
    for images in sorted(set(rows["training_images"]))[:2]:
        ll = wide(rows[rows["training_images"] == images], "ll", "rate")
        yield Measure(f"Test LL that it adds on {images:,} images", ll[0.5] - ll[0.0], 0)


@claim(21, "Poster: under corruption MC dropout is less confident than one pass, and more accurate.", *STUDY)
def less_confident(read: Read) -> Iterator[Measure]:
    rows = _seeds(read, "corruption").query("corrupted > 0")
    confidence, accuracy = (100 * wide(rows, value, "prediction") for value in ("confidence", "accuracy"))
    yield Measure(
        "Its confidence minus one pass's, in points", confidence["mc"] - confidence["standard"], high=0
    )
    yield Measure("Its accuracy, likewise", accuracy["mc"] - accuracy["standard"], 0)


@claim(22, "Poster: one pass is biased, and the rate at test time trades bias for variance.", *STUDY)
def bias_and_variance(read: Read) -> Iterator[Measure]:
    rows = _seeds(read, "passes")
    many = 100 * wide(rows.query("passes == passes.max() or test_rate == 0"), "error", "test_rate")
    spread = 100 * wide(rows.query("passes == 1"), "error_sd", "test_rate")
    yield Measure("The error of one pass minus that of many, in points", many[0.0] - many[0.5], 0)
    yield Measure("A draw's sd of error at the rate 0.5 minus that at 0.1", spread[0.5] - spread[0.1], 0)


@claim(23, "Poster: the samples estimate posterior probabilities well.", *STUDY)
def reliable(read: Read) -> Iterator[Measure]:
    rows = _seeds(read, "corruption").query("prediction == 'mc' and corrupted == 0")
    yield Measure("The ECE of their mean on clean images, in percent", 100 * rows["ece"], high=2)
