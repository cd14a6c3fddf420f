"""The suite of 36 tables, and ScoringBench's folds."""

import gzip
import hashlib
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import KFold

import benchmark
from benchmark.data import catalog
from benchmark.data.predefined import scoringbench
from benchmark.data.tables import TABLES
from benchmark.options import RunOptions
from benchmark.protocol import PROTOCOL
from benchmark.runs.plan import plan_data
from tests.benchmark.data.test_catalog import hash_of_tests, load_if_present
from tests.benchmark.data.test_download import server  # noqa: F401

SUITE = TABLES["tables"]
# SHA-256 of the test indices of the five folds, in order, as little-endian int64.
FOLDS = json.loads(Path(__file__).with_name("scoringbench_folds.json").read_bytes())


def test_all_180_folds_match_their_checksums():
    found = {
        name: list(scoringbench(table.rows).splits(np.zeros((table.rows, 1)), None, 15))
        for name, table in SUITE.items()
    }
    assert sum(map(len, found.values())) == 180
    assert {name: hash_of_tests(splits) for name, splits in found.items()} == FOLDS
    assert Counter(table.task for table in SUITE.values()) == {"regression": 24, "classification": 12}


@pytest.mark.parametrize("rows", [240, 3001, 8192])
def test_the_training_rows_are_scikit_learns_cut_to_2400(rows):
    theirs = KFold(5, shuffle=True, random_state=42).split(np.zeros(rows))
    ours = scoringbench(rows).splits(np.zeros((rows, 1)), None, 15)
    for fold, (split, (train, _)) in enumerate(zip(ours, theirs, strict=True)):
        if len(train) > 2400:
            train = np.random.default_rng(42 * 10007 + fold).choice(train, 2400, replace=False)
        assert sorted(split.train) == sorted(train)
        assert abs(split.validation.mean() - split.fit.mean()) < rows / 5  # they are not the file's last rows


@pytest.mark.parametrize("name", SUITE)
def test_a_table_matches_its_entry(name):
    dataset, table = load_if_present(name), SUITE[name]
    assert dataset.inputs.shape == (table.rows, table.features)
    assert np.isfinite(dataset.inputs).all() and np.isfinite(dataset.targets).all()
    assert dataset.task == table.task and hash_of_tests(dataset.splits) == FOLDS[name]
    assert dataset.schema.kinds.count("category") == len(table.categories)
    for split in dataset.splits:
        assert not np.isin(dataset.copies.sets[split.validation], dataset.copies.sets[split.fit]).any()


ROWS = [(i % 7 / 4, (10, 2, 5)[i % 3], i / 8) for i in range(3100)]
LINES = "".join(f"{y},{kind},{x}\n" for y, kind, x in ROWS)
ARFF = "@relation toy\n@attribute y real\n@attribute kind {10,2,5}\n@attribute 'an x' real\n@data\n" + LINES


@pytest.fixture(
    params=[
        ("toy.csv", LINES.encode(), False),
        ("toy.tsv.gz", gzip.compress(f"y,kind,an x\n{LINES}".replace(",", "\t").encode()), True),
        ("toy.arff", ARFF.encode(), False),
    ],
    ids=lambda each: each[0],
)
def served_abalone(request, server, monkeypatch):  # noqa: F811
    """A made-up table in abalone's place, whose first address is dead."""
    name, content, header = request.param
    server.files["served"] = content
    urls = [f"http://127.0.0.1:{server.server_port}/{each}" for each in ("forbidden", "served")]
    table = replace(SUITE["abalone"], path=f"tables/{name}", urls=urls, header=header)
    table = replace(table, sha256=hashlib.sha256(content).hexdigest(), features=2, target=0, categories=[1])
    monkeypatch.setitem(catalog._TABLES, "abalone", table)
    monkeypatch.setitem(catalog.FILES, "abalone", (table.file,))


def test_a_table_is_downloaded_once_and_read_as_its_entry_says(served_abalone, server):  # noqa: F811
    dataset = catalog.load("abalone", PROTOCOL)
    kinds = dataset.schema.columns[0].categories
    rows = [
        (y, int(kinds[int(code)]), x) for y, (code, x) in zip(dataset.targets, dataset.inputs, strict=True)
    ]
    assert rows == ROWS and dataset.schema.kinds == ("category", "number")
    assert catalog.load("abalone", PROTOCOL).checksum == dataset.checksum
    assert server.requests == ["forbidden", "served"]


@pytest.mark.parametrize("served_abalone", [("toy.csv", LINES.encode(), False)], ids=[""], indirect=True)
def test_predictions_keep_the_folds_order(served_abalone, tmp_path, no_report):
    benchmark.run("plain", dataset="abalone", preset="smoke", workers=1, verbose=False, out=tmp_path / "run")
    stored = benchmark.load_run(tmp_path / "run").predictions("abalone", "plain", 0)
    _, test = scoringbench(len(ROWS)).pairs[0]
    assert stored["index"].tolist() == test.tolist() != sorted(test)
    assert stored["target"].tolist() == [ROWS[row][0] for row in test]


def test_a_large_table_gets_the_sizes_of_its_folds():
    load_if_present("adult")
    plan = plan_data(RunOptions((), dataset=["adult"], preset="quick"), 0)
    assert plan.sizes(plan.datasets[0]) == PROTOCOL.preset("quick").small
