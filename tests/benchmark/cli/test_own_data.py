"""`fit`, `predict` and `run` on a user's files."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import benchmark
from benchmark.cli.main import make_parser
from benchmark.store.folder import RunFolder
from tests.support import MFVI, ROOT

SMOKE = ("--preset", "smoke")


def sales(rows=300, seed=0):
    generator = np.random.default_rng(seed)
    area, district = (
        generator.uniform(30, 200, rows).round(1),
        generator.choice(["north", "south", "=east"], rows),
    )
    age = np.where(generator.random(rows) < 0.1, np.nan, generator.integers(0, 80, rows))
    price = (20 * area + 900 * (district == "north") + generator.normal(0, 150, rows)).round(2)
    return pd.DataFrame({"area": area, "age": age, "district": district, "price": price})


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A folder with sales.csv, new.csv and a model."""
    folder = tmp_path_factory.mktemp("sales")
    sales().to_csv(folder / "sales.csv", index=False)
    sales(200, seed=1).to_csv(folder / "new.csv", index=False)
    arguments = [
        "fit",
        str(folder / "sales.csv"),
        "--target",
        "price",
        "--out",
        str(folder / "model"),
        *SMOKE,
    ]
    options = make_parser().parse_args(arguments)
    assert options.command(options) == 0
    return folder


@pytest.fixture
def predict(cli, tmp_path):
    def run(model, file, *arguments):
        result = cli("predict", model, file, "--out", tmp_path / "out.csv", *arguments)
        assert result.status == 0, result.err
        return pd.read_csv(tmp_path / "out.csv")

    return run


def test_predictions_are_accurate_with_consistent_uncertainty(fitted, predict):
    table, truth = predict(fitted / "model", fitted / "new.csv"), sales(200, seed=1)["price"]
    assert list(table) == [
        "mean",
        "std",
        "aleatoric",
        "epistemic",
        "lower",
        "upper",
        "outside_range",
        "novelty",
        "novel_column",
    ]
    assert np.sqrt(((table["mean"] - truth) ** 2).mean()) < 250  # the noise is 150, and the spread 1100
    assert truth.between(table["lower"], table["upper"]).mean() > 0.85
    np.testing.assert_allclose(table["std"], np.hypot(table["aleatoric"], table["epistemic"]))
    half = predict(fitted / "model", fitted / "new.csv", "--level", 0.5)
    assert ((table["lower"] < half["lower"]) & (half["upper"] < table["upper"])).all()
    interval = benchmark.load(fitted / "model").predict_interval(sales(200, seed=1), level=0.5)
    np.testing.assert_allclose(half[["lower", "upper"]], interval, rtol=1e-6)


def test_python_and_the_command_agree(fitted, predict):
    table, model = predict(fitted / "model", fitted / "new.csv"), benchmark.load(fitted / "model")
    np.testing.assert_allclose(model.predict(sales(200, seed=1), return_std=True), table[["mean", "std"]].T)
    np.testing.assert_allclose(model.predict_interval(sales(200, seed=1)), table[["lower", "upper"]])


def write_untidy(form, table, path):
    if form == "german":
        text = table.to_csv(sep=";", decimal=",", index=False, na_rep="n/a", lineterminator="\r\n")
        path.write_text("Verkäufe 2024\r\n\r\n" + text, encoding="cp1252", newline="")
    elif form == "utf16":
        table.rename(columns=lambda name: f" {name.upper()} ").to_csv(
            path, sep="\t", na_rep="?", encoding="utf-16"
        )
    else:
        table.to_parquet(path)
    return path


@pytest.mark.parametrize("form", ["german", "utf16", "parquet"])
def test_untidy_files_give_the_predictions_of_the_clean_one(fitted, cli, predict, tmp_path, form):
    suffix = ".parquet" if form == "parquet" else ".csv"
    train = write_untidy(form, sales(), tmp_path / f"train{suffix}")
    new = write_untidy(form, sales(200, seed=1).iloc[:, 2::-1].assign(extra=1), tmp_path / f"new{suffix}")
    result = cli("fit", train, "--target", "price", "--out", tmp_path / "model", *SMOKE)
    assert all(
        text in result.out
        for text in ("Task: regression", "intervals cover", "boosted trees", "Inferred depth")
    )
    expected = predict(fitted / "model", fitted / "new.csv")
    found = predict(tmp_path / "model", new)
    found["novel_column"] = found["novel_column"].str.lower()  # each model spells it as its file did
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_labels_stay_text_and_unseen_categories_are_reported(fitted, cli, predict, tmp_path):
    cli(
        "fit",
        fitted / "sales.csv",
        "--target",
        "district",
        "--method",
        "dun",
        "--out",
        tmp_path / "m",
        *SMOKE,
    )
    table = predict(tmp_path / "m", fitted / "new.csv")
    assert list(table) == [
        "label",
        "p_=east",
        "p_north",
        "p_south",
        "entropy",
        "set",
        "outside_range",
        "novelty",
        "novel_column",
    ]
    assert set(table["label"]) <= {"'=east", "north", "south"} and "'=east" in set(table["label"])
    np.testing.assert_allclose(table["entropy"], stats.entropy(table.filter(like="p_"), axis=1), atol=1e-5)

    sales(3).assign(district="west").to_csv(tmp_path / "west.csv", index=False)
    assert (
        "'west'" in cli("predict", fitted / "model", tmp_path / "west.csv", "--out", tmp_path / "w.csv").out
    )


def test_a_failed_prediction_keeps_the_earlier_file(fitted, refused, tmp_path):
    out, bad = tmp_path / "out.csv", tmp_path / "bad.csv"
    out.write_text(earlier := "mean,std,aleatoric,epistemic,lower,upper\n")
    sales().drop(columns="area").to_csv(bad, index=False)
    assert "'area'" in refused("predict", fitted / "model", bad, "--out", out)
    sales().assign(area=[1.0] * 299 + [np.inf]).to_csv(bad, index=False)
    assert "infinite" in refused("predict", fitted / "model", bad, "--out", out)
    assert "between 0 and 1" in refused(
        "predict", fitted / "model", fitted / "new.csv", "--out", out, "--level", 95
    )
    assert "overwrite" in refused("predict", fitted / "model", bad, "--out", bad)
    assert "overwrite" in refused("predict", fitted / "model", bad, "--out", fitted / "model" / "model.json")
    assert (out.read_text(), len(list(tmp_path.iterdir()))) == (earlier, 2)


def test_fit_replaces_a_model_and_nothing_else(fitted, cli, refused, tmp_path):
    command = ("fit", fitted / "sales.csv", "--target", "price", *SMOKE, "--out")
    assert "neither a saved model" in refused(*command, fitted)
    assert "neither a saved model" in refused(*command, fitted / "sales.csv")
    assert "one method" in refused(*command, tmp_path, "--method", "all")
    model = shutil.copytree(fitted / "model", tmp_path / "model")
    assert cli(*command, model, "--method", "sdepth").status == 0
    assert (benchmark.load(model).method, len(list(model.glob("[!.]*")))) == ("sdepth", 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 4}, "upgrade depthbench"),
        ({"method": "evil.py:Run"}, "whose code it does not hold"),
        ({"method": "dun", "config": {"learning_rate": 1, "depth": 1, "per_input_noise": 0}}, "do not fit"),
        ({"weights_sha256": "../x"}, "damaged"),
        ({"weights_sha256": "0" * 64}, "missing or damaged"),
        ({"labels": ["a"]}, "do not agree"),
    ],
)
def test_a_damaged_model_gets_one_line(fitted, refused, tmp_path, change, cause):
    index = shutil.copytree(fitted / "model", tmp_path / "model") / "model.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    assert cause in refused("predict", index.parent, fitted / "new.csv", "--out", tmp_path / "out.csv")


def test_a_model_of_a_users_method_needs_its_code_named(fitted, cli, refused, predict, tmp_path):
    cli("fit", fitted / "sales.csv", "--target", "price", "--method", MFVI, "--out", tmp_path / "m", *SMOKE)
    assert "--method FILE.py:Class" in refused(
        "predict", tmp_path / "m", fitted / "new.csv", "--out", tmp_path / "o"
    )
    assert len(predict(tmp_path / "m", fitted / "new.csv", "--method", MFVI)) == 200


@pytest.mark.parametrize("divider", ["--group", "--time"])
@pytest.mark.slow
def test_run_takes_splits_of_unequal_size_and_keeps_the_files_name_as_text(cli, tmp_path, divider):
    file = tmp_path / "=[b]<i>$x_1$ 50%.csv"
    sales().assign(day=np.random.default_rng(0).integers(0, 40, 300)).to_csv(file, index=False)
    options = ("--target", "price", divider, "day", "--splits", 3, "--workers", 1, *SMOKE)
    result = cli("run", "--dataset", file, "--method", "dun", *options, "--out", tmp_path / "run")
    assert result.status == 0
    assert f"{file.stem}: regression" in result.out
    assert list(RunFolder(tmp_path / "run").scores()["dataset"]) == [file.stem] * 3
    assert (tmp_path / "run" / "scores.csv").read_text().splitlines()[1].startswith("'=")
    assert "<i>$x" not in (tmp_path / "run" / "report.html").read_text()


def test_an_edited_file_is_refused_in_its_old_run(fitted, refused, tmp_path):
    file = shutil.copy(fitted / "sales.csv", tmp_path)
    settings = {"target": "price", "preset": "smoke", "workers": 1, "out": tmp_path / "run", "verbose": False}
    assert benchmark.run("dun", dataset=file, **settings)["status"].tolist() == ["ok"]
    sales(seed=2).to_csv(file, index=False)
    with pytest.raises(ValueError, match="other data, target or splitting for sales"):
        benchmark.run("dun", dataset=file, **settings)


def test_images_from_a_folder_per_class(cli, predict, tmp_path):
    generator = np.random.default_rng(0)
    for label, low in (("dark", 0), ("light", 120)):
        (tmp_path / "images" / label).mkdir(parents=True)
        for i in range(20):
            pixels = generator.integers(low, low + 130, (8, 8), dtype=np.uint8)
            Image.fromarray(pixels).save(tmp_path / "images" / label / f"{i}.png")
    assert cli("fit", tmp_path / "images", "--out", tmp_path / "model", *SMOKE).status == 0
    table = predict(tmp_path / "model", tmp_path / "images")
    assert (table["label"] == table["file"].str.split("/").str[0]).mean() > 0.9


def test_edited_code_is_noticed_when_its_model_is_loaded(tmp_path):
    source, file = (ROOT / "docs" / "examples" / "mfvi.py").read_text(), tmp_path / "mine.py"
    file.write_text(source)
    benchmark.Regressor(f"{file}:MFVI", preset="smoke").fit(sales()[["area"]], sales()["price"]).save(
        tmp_path / "m"
    )
    file.write_text(source + "# a remark")
    with pytest.warns(UserWarning, match="has been edited"):
        benchmark.load(tmp_path / "m", method=f"{file}:MFVI")
    file.write_text(source.replace("self.counts = ", "self.extra = nn.Linear(1, 1); self.counts = "))
    with pytest.raises(ValueError, match=r"lacks module\.extra"):
        benchmark.load(tmp_path / "m", method=f"{file}:MFVI")
