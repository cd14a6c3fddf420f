"""A run on images and the three studies that follow it, at the `smoke` size."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

import benchmark
from analysis.distributions.predictive import from_arrays
from analysis.metrics import score
from benchmark.cli.main import dispatch
from benchmark.data import image_sets
from benchmark.data.download import RemoteFile
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.reports.reporting import report_study
from benchmark.store.folder import RunFolder
from benchmark.store.scores import write_scores
from benchmark.store.study_folder import StudyFolder
from benchmark.studies.depth import Truncation, Width
from benchmark.studies.study import Subjects
from benchmark.training.learner import Network
from benchmark.training.setup import make_model
from methods.bpd import prior_alpha
from tests import stand_ins
from tests.support import ROOT

pytestmark = pytest.mark.slow

OWN = f"{ROOT / 'docs' / 'examples' / 'cnn.py'}:PlainCNN"
SMALL = ["--preset", "smoke", "--workers", "1"]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    methods, run = ["--method", "bpd", "dun", OWN], ["--run", root / "run"]
    commands = {
        "run": ["run", *methods, "--dataset", "mnist", "cifar10"],
        "shift": ["study", "shift", *run, *methods],
        "truncation": ["study", "truncation", *run, *methods],
        "width": ["study", "width"],
    }
    with pytest.MonkeyPatch.context() as patch:
        stand_ins.install(root / "data", patch)
        patch.setattr("signal.signal", lambda *arguments: None)
        patch.setattr("benchmark.api.build_report", lambda *arguments: None)
        patch.setattr("benchmark.reports.reporting.report_study", lambda *arguments: None)
        for name, command in commands.items():
            assert dispatch(list(map(str, [*command, *SMALL, "--out", root / name]))) == 0
        yield root


def test_a_saved_model_gives_the_stored_predictions(done):
    folder = RunFolder(done / "run")
    stored, _ = folder.prediction("cifar10", "bpd", 0)
    model = benchmark.load(folder.model("cifar10", "bpd", 0))
    np.testing.assert_allclose(
        model.predict_proba(IMAGE_SETS["cifar10"].test(200).images), stored.mean, atol=1e-5
    )


def test_ood_gives_the_chance_that_a_strange_image_gets_more_doubt(done, cli, refused, tmp_path, monkeypatch):
    monkeypatch.setitem(
        IMAGE_SETS, "svhn", replace(IMAGE_SETS["svhn"], test_files=(RemoteFile("no", (), ""),))
    )
    clothes = IMAGE_SETS["fashion-mnist"]  # its stand-in files are those of mnist
    dimmed = replace(found := clothes.test(), images=found.images // 2)
    monkeypatch.setitem(IMAGE_SETS, "fashion-mnist", replace(clothes, read=lambda files: dimmed))
    command = ("study", "ood", "--run", done / "run", "--method", "bpd", OWN, *SMALL, "--out", tmp_path)
    assert "cifar10 is left out" in cli(*command).out
    assert "svhn are missing" in refused(*command, "--dataset", "cifar10")
    row, plain = pd.read_csv(tmp_path / "detection.csv").itertuples()
    model = benchmark.load(RunFolder(done / "run").model("mnist", "bpd", 0))
    own, strange = (
        entropy(model.predict_proba(IMAGE_SETS[name].test(40).images), axis=1)
        for name in ("mnist", "fashion-mnist")
    )
    assert abs(row.auroc_entropy - 0.5) > 0.02
    assert row.auroc_entropy == pytest.approx((strange[:, None] > own).mean(), abs=0.002)
    assert np.isfinite([row.auroc_mutual_information, plain.auroc_mutual_information]).all()
    report_study(StudyFolder(tmp_path), tmp_path)  # the fixture has kept the command from drawing
    assert (tmp_path / "figures" / "detection.png").exists()


def test_shift_and_ood_score_the_models_of_every_seed(done, cli, tmp_path):
    run = ["--dataset", "mnist", "--settings-from", done / "run", "--seed", 1, 2, "--out", tmp_path / "run"]
    assert cli("run", "--method", "dun", *SMALL, *run).status == 0
    first = ["--run", done / "run", tmp_path / "run", "--dataset", "mnist", "--method", "dun"]
    for name, table, column, mean in (
        ("shift", "scores", "error", "clean_error"),
        ("ood", "detection", "auroc_entropy", "auroc_entropy"),
    ):
        assert "3 seeds" in cli("study", name, *first, *SMALL, "--out", tmp_path / name).out
        rows = pd.read_csv(tmp_path / name / f"{table}.csv").groupby("seed").first()
        assert rows.index.tolist() == [0, 1, 2]
        assert pd.read_csv(tmp_path / name / "summary.csv")[mean].item() == pytest.approx(
            rows[column].mean(), rel=1e-5
        )


def test_winners_do_not_cross_to_other_splits_of_the_images(done, tmp_path):
    (rows,) = benchmark.splits("mnist", preset="smoke")
    with pytest.raises(ValueError, match="may have seen these test rows"):
        benchmark.run(
            "bpd",
            dataset="mnist",
            preset="smoke",
            splits=[(rows.fit, rows.validation)],
            settings_from=done / "run",
            out=tmp_path,
        )


def test_unshifted_images_score_as_in_the_run_and_every_method_meets_every_shift(done):
    scores = pd.read_csv(done / "shift" / "scores.csv")
    for row in scores[scores["level"] == 0].itertuples():
        mixture, targets = RunFolder(done / "run").prediction(row.dataset, row.method, 0)
        count, arrays = 40 if row.dataset == "mnist" else 20, mixture.arrays()
        first = from_arrays({**arrays, "probs": arrays["probs"][:, :count]})
        assert row.ll == pytest.approx(score(first, targets[:count])["ll"], abs=1e-4)
    counts = scores.groupby(["shift", "method"])["ll"].nunique().unstack()
    assert counts.loc["rotation"].tolist() == [13] * 3
    assert counts.loc["generated corruption"].tolist() == [11] * 3


def test_cifar10_c_is_used_and_named_only_where_its_files_are(done, cli, refused, tmp_path, monkeypatch):
    clean = IMAGE_SETS["cifar10"].test(30).images.transpose(0, 2, 3, 1)
    np.save(done / "data" / "unchanged.npy", np.tile(clean, (5, 1, 1, 1)))
    checksum = hashlib.md5((done / "data" / "unchanged.npy").read_bytes()).hexdigest()
    for name in ("gaussian_noise", "fog"):
        monkeypatch.setitem(image_sets.CIFAR10_C, name, RemoteFile("unchanged.npy", ("unused",), checksum))
    subjects = ["--run", done / "run", "--dataset", "cifar10", "--method", "dun"]
    assert "(CIFAR-10-C)" in cli("study", "shift", *subjects, *SMALL, "--out", tmp_path).out
    assert pd.read_csv(tmp_path / "scores.csv")["ll"].nunique() == 1
    (done / "data" / "unchanged.npy").write_bytes(b"cut off")
    assert "unchanged.npy is cut off" in refused("study", "shift", *subjects, *SMALL, "--out", tmp_path)
    assert "CIFAR-10-C" not in (done / "shift" / "study.json").read_text()


def test_the_grids_set_depth_and_width(done):
    points = pd.read_csv(done / "truncation" / "points.csv").set_index(["method", "max_depth"])
    assert points.loc["PlainCNN", "depth"].to_dict() == {2: 2, 4: 4}
    assert points[["error", "train_error"]].notna().all(axis=None)
    assert (points["train_error"] * 400).round(6).mod(1).eq(0).all()  # a share of the training images
    widths = pd.read_csv(done / "width" / "summary.csv")
    assert widths["width"].tolist() == [4, 8]
    assert widths["active_share"].between(0, 1, inclusive="neither").all()


@pytest.mark.parametrize(("study", "depths"), [(Truncation, {5, 10, 25, 50}), (Width, {50})])
def test_a_grid_sets_bpds_truncation_level_and_keeps_its_prior(done, tmp_path, study, depths):
    subjects = Subjects(methods=("bpd",), train_images=20)
    pieces = study("quick", subjects, 0, StudyFolder(tmp_path)).pieces()
    trained = [task.work.args for piece in pieces for task in next(piece.job)]
    models = [make_model(setup, [Network(trial.config, 0)]) for setup, (trial,) in trained]
    assert {model.problem.max_depth for model in models} == depths
    assert len({tuple(model.prior.flatten().tolist()) for model in models}) == 1


def test_a_grid_gives_bpd_the_prior_that_its_search_chose(done, tmp_path):
    run = RunFolder(done / "run")
    winner = json.loads(run.scores().query("dataset == 'mnist' and method == 'bpd'")["config"].iloc[0])
    subjects = Subjects(runs=(done / "run",), methods=("bpd",), train_images=20)
    piece = next(Truncation("quick", subjects, 0, StudyFolder(tmp_path)).pieces())
    _, (trial,) = next(piece.job)[0].work.args
    assert trial.config["alpha"] == prior_alpha(winner, run.manifest().datasets["mnist"].sizes.width)


def test_repeats_are_the_networks_of_later_seeds(cli, tmp_path):
    def errors(*options):
        out = tmp_path / "-".join(map(str, options))
        command = ["study", "truncation", "--method", "dropout", "--train-images", 200, *SMALL, "--out", out]
        assert cli(*command, *options).status == 0
        return pd.read_csv(out / "points.csv").set_index(["seed", "max_depth"])["ll"]

    both = errors("--repeats", 2)
    assert both[1].equals(errors("--seed", 1)[1])
    assert not both[0].equals(both[1])


def test_the_report_gains_the_studies_and_every_table_states_its_scale(done, cli, tmp_path):
    folders = [done / name for name in ("shift", "run", "truncation", "width")]
    assert cli("report", *folders, "--out", tmp_path).status == 0
    drawn = {path.stem for path in tmp_path.glob("figures/*.png")}
    assert {
        "reliability",
        "shift-shift",
        "shift-reliability",
        "truncation-truncation",
        "width-width",
    } < drawn
    assert (
        (tmp_path / "tables" / "shift-corruption-cifar10-ece.csv").read_text().startswith("change,bpd,dun,")
    )
    assert all("400 training" in path.read_text() for path in tmp_path.glob("tables/*.md"))


def test_a_run_can_start_from_the_winners_of_another(done, cli, refused, tmp_path):
    options = ["--dataset", "mnist", *SMALL, "--settings-from", done / "run", "--train-images", 600]
    assert cli("run", "--method", "bpd", *options, "--out", tmp_path / "a").status == 0
    (row,), source = RunFolder(tmp_path / "a").scores().itertuples(), RunFolder(done / "run").scores()
    assert (row.trials, row.config) == (
        1,
        source.query("dataset == 'mnist' and method == 'bpd'")["config"].item(),
    )
    assert RunFolder(tmp_path / "a").manifest().datasets["mnist"].rows == 800
    both = ["--run", done / "run", tmp_path / "a", *SMALL, "--out", tmp_path / "b"]
    assert "does not go with" in refused("study", "shift", *both)  # its models saw more images
    assert "from one run" in refused("study", "width", *both)
    assert "no score of bal" in refused("run", "--method", "bal", *options, "--out", tmp_path / "b")
    assert not (tmp_path / "b").exists()

    other = shutil.copytree(
        done / "run", tmp_path / "other", ignore=shutil.ignore_patterns("models", "predictions")
    )
    changed = source["config"].str.replace(r'"learning_rate": [^,]+', '"learning_rate": 0.002', regex=True)
    write_scores(other / "scores.csv", source.assign(config=changed))
    line = refused("run", "--method", "bpd", *options, "--settings-from", other, "--out", tmp_path / "a")
    assert "other settings of bpd on mnist" in line
    study = [
        "study",
        "truncation",
        "--method",
        "bpd",
        "dun",
        OWN,
        *SMALL,
        "--out",
        done / "truncation",
        "--dry-run",
    ]
    assert "0 of 6" in cli(*study, "--run", done / "run").out
    assert "6 of 6" in cli(*study, "--run", other).out


def test_a_file_does_not_get_the_winners_of_a_built_in_set_of_its_name(done, refused, tmp_path):
    np.savez(tmp_path / "mnist.npz", X=stand_ins.digits((1, 28, 28)).images[:200], y=np.arange(200) % 2)
    options = ["--dataset", tmp_path / "mnist.npz", "--settings-from", done / "run", *SMALL]
    assert "other data" in refused("run", "--method", "bpd", *options, "--out", tmp_path / "out")


def test_a_method_that_failed_can_be_left_out_but_not_one_in_the_tables(done, cli, refused, tmp_path):
    broken = tmp_path / "broken.py"
    source = (ROOT / "docs" / "examples" / "cnn.py").read_text()
    broken.write_text(
        f"{source}\nclass Broken(PlainCNN):\n    def loss(self, x, y):\n        raise KeyError\n"
    )
    command = ("study", "width", *SMALL, "--out", tmp_path / "study", "--method")
    assert cli(*command, "bpd", f"{broken}:Broken").status == 1
    assert "0 of 2" in cli(*command, "bpd").out
    assert "bpd on mnist, which its tables would lose" in refused(*command, "dun")


def test_bad_subjects_are_refused(done, refused, tmp_path):
    def study(*arguments):
        return refused("study", *arguments, *SMALL, "--out", tmp_path / "out")

    assert "--run DIR" in study("shift")
    assert "FILE.py:PlainCNN" in study("shift", "--run", done / "run")
    assert "are: mnist, cifar10" in study("shift", "--run", done / "run", "--dataset", "svhn")
    assert "no score of bal" in study("shift", "--run", done / "run", "--method", "bpd", "bal")
    assert "has bpd on mnist" in refused("study", "width", "--method", "bal", *SMALL, "--out", done / "width")
    assert "not a built-in image set" in study("width", "--dataset", "boston")
    assert "takes no --run" in study("synthetic", "--method", "bpd")
    bare = shutil.copytree(done / "run", tmp_path / "bare", ignore=shutil.ignore_patterns("models"))
    assert "not a saved model" in study("shift", "--run", bare, "--method", "bpd")
    assert not (tmp_path / "out").exists()


def test_the_example_keeps_the_contract(cli):
    assert cli("check", OWN, "--images").status == 0
