import hashlib

import numpy as np
import pytest

import benchmark
from benchmark.data import catalog, download, predefined
from benchmark.errors import InputError


@pytest.mark.parametrize("name", predefined.GAP_FILES)
def test_the_test_rows_are_the_published_ones_and_lie_in_the_middle(name):
    if not all(paths := catalog.locate(f"uci-gap:{name}")):
        pytest.skip("BENCHMARK_DATA lacks the gap splits")
    splits = benchmark.splits(f"uci-gap:{name}", preset="standard")
    assert len(splits) == catalog.DATASETS[name].features
    for split, path in zip(splits, paths[1:], strict=True):
        assert split.test.tolist() == sorted(map(int, path.read_text().split()))
        assert sorted([*split.train, *split.test]) == list(range(len(split.x)))
        gap, others = split.x[split.test, split.split], split.x[split.train, split.split]
        assert not ((gap.min() < others) & (others < gap.max())).any()


def test_there_are_83():
    assert sum(map(len, predefined.GAP_FILES.values())) == 83


@pytest.fixture
def made_up_yacht(tmp_path, monkeypatch):
    def file(path, array, form):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(tmp_path / path, array, form)
        return download.RemoteFile(
            path, ("nowhere",), hashlib.sha256((tmp_path / path).read_bytes()).hexdigest()
        )

    table = np.random.default_rng(0).normal(size=(90, 7))
    monkeypatch.setenv("BENCHMARK_DATA", str(tmp_path))
    monkeypatch.setitem(catalog.FILES, "yacht", (file("data.txt", table, "%f"),))
    monkeypatch.setitem(
        predefined.GAP_FILES, "yacht", tuple(file(f"{i}.txt", np.arange(30, 60), "%d") for i in range(2))
    )


def test_gap_cells_never_meet_standard_ones(made_up_yacht, tmp_path, no_report):
    smoke = {"preset": "smoke", "workers": 1, "verbose": False}
    benchmark.run("dun", dataset="uci-gap:yacht", out=tmp_path / "gap", **smoke)
    benchmark.run("dun", dataset="yacht", out=tmp_path / "standard", **smoke)
    assert benchmark.load_run(tmp_path / "gap").predictions("yacht", "dun", 0)["index"].tolist() == list(
        range(30, 60)
    )
    for attempt in (
        lambda: benchmark.report([tmp_path / "gap", tmp_path / "standard"]),
        lambda: benchmark.run("dun", dataset="yacht", out=tmp_path / "gap", **smoke),
        lambda: benchmark.run(
            "dun", dataset="uci-gap:yacht", settings_from=tmp_path / "standard", out=tmp_path / "c", **smoke
        ),
    ):
        with pytest.raises(InputError, match="other data, target or splitting for yacht"):
            attempt()


def test_gap_predictions_go_back_through_score_into_a_run_of_any_tuner(
    made_up_yacht, cli, tmp_path, no_report
):
    run = {"preset": "smoke", "workers": 1, "verbose": False, "tuner": "default", "out": tmp_path / "run"}
    ll = benchmark.run("dun", dataset="uci-gap:yacht", **run)["ll"][0]
    lines = benchmark.load_run(tmp_path / "run").predictions("uci-gap:yacht", "dun", 0, whole=True)
    lines.to_csv(tmp_path / "p.csv", index=False)
    for seed in (0, 3):
        assert (
            cli(
                "score",
                tmp_path / "p.csv",
                "--name",
                "P",
                "--preset",
                "smoke",
                "--seed",
                seed,
                "--out",
                run["out"],
            ).status
            == 0
        )
    scored = benchmark.load_run(run["out"]).scores.query("method == 'P'")
    assert (scored["seed"].tolist(), scored["ll"].tolist()) == ([0, 3], pytest.approx([ll, ll], abs=1e-4))


def test_a_changed_file_is_not_used_and_repeated_splits_are_owned_up_to(made_up_yacht, tmp_path):
    assert "only 1 different set of rows" in predefined.Gap.of("yacht").caveat(2)
    (tmp_path / "1.txt").write_text("1\n")
    with pytest.raises(InputError, match="is cut off, damaged"):
        benchmark.splits("uci-gap:yacht")
