"""Tables as people have them. With a ~ N(50, 10), b ~ N(0, 1) and y = 2a + 5b + N(0, 2), the best RMSE is 2."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import benchmark
from benchmark import Classifier, Regressor
from benchmark.data.splittings import ByGroup, ByTime
from benchmark.errors import InputError
from benchmark.models.folds import Sample
from benchmark.models.pipeline import known_of
from benchmark.protocol import PROTOCOL
from benchmark.reading.new_data import read_file
from benchmark.reading.options import ReadOptions
from tests.reading import from_memory, load_file, remarks_of
from tests.support import ROOT

SHORT = "smoke with width 32, budgets 300/900"


def table(rows=600, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": random.normal(50, 10, rows), "b": random.normal(size=rows)})
    return frame, 2 * frame["a"] + 5 * frame["b"] + random.normal(0, 2, rows)


NEW, ACTUAL = table(2000, seed=1)


@pytest.fixture(scope="module")
def model():
    return Regressor(preset=SHORT).fit(*table())


def covered(model, level, X=NEW, y=ACTUAL):
    lower, upper = model.predict_interval(X, level).T
    return np.mean((lower <= y) & (y <= upper))


def rmse(model):
    return np.sqrt(np.mean((model.predict(NEW) - ACTUAL) ** 2))


def test_every_level_holds_and_all_come_from_one_distribution(model, tmp_path):
    assert rmse(model) < 2.2
    assert [covered(model, level) for level in (0.5, 0.8, 0.95)] == pytest.approx([0.5, 0.8, 0.95], abs=0.04)
    quantiles = model.predict_quantiles(NEW[:5], [0.1, 0.9, 0.6, 0.601])
    np.testing.assert_allclose(quantiles[:, :2], model.predict_interval(NEW[:5], 0.8))
    density = np.exp(model.log_density(NEW[:5], quantiles[:, 2]))
    np.testing.assert_allclose(density * (quantiles[:, 3] - quantiles[:, 2]), 0.001, rtol=0.01)
    model.save(tmp_path)
    np.testing.assert_array_equal(
        benchmark.load(tmp_path).predict_quantiles(NEW[:5], [0.1, 0.9, 0.6, 0.601]), quantiles
    )
    assert json.loads((tmp_path / "model.json").read_text())["format"] == 3


def test_a_wild_cell_is_named_and_does_no_harm():
    X, y = table()
    X.loc[7, "a"] = 999999
    with pytest.warns(UserWarning, match="row 7, column 'a' is 999999"):
        model = Regressor(preset=SHORT).fit(X, y)
    assert (rmse(model) < 2.2, covered(model, 0.9)) == (True, pytest.approx(0.9, abs=0.03))
    with pytest.warns(UserWarning, match="'a' lies outside the training range"):
        model.predict(NEW[:1].assign(a=99999))


def test_a_code_for_missing_values_is_named_and_does_no_harm():
    X, y = table()
    y[[3, 40, 77]], X.loc[100:130, "b"], weights = 999999, -9999, np.r_[0, np.ones(599)]
    with pytest.warns(UserWarning, match="far beyond") as caught:
        model = Regressor(preset=SHORT).fit(X, y, sample_weight=weights)
    said = " ".join(str(each.message) for each in caught)
    assert "row 3, the target is 999999" in said
    assert "row 100, column 'b' is -9999, far beyond its other values, as in 30 more" in said
    assert rmse(model) < 2.6


def test_a_table_of_many_copies_is_learnt():
    products = np.arange(600) % 12
    X = pd.DataFrame({"product": pd.Categorical(products)})
    assert Regressor(preset=SHORT).fit(X, products**2 % 17 + 0.5).score(X, products**2 % 17 + 0.5) > 0.98


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_quantiles_of_a_users_method_are_calibrated_in_the_tails_and_widen_for_a_gap():
    model = Regressor(f"{ROOT / 'docs/examples/quantile_forest.py'}:QuantileForest", preset="smoke").fit(
        *table(300)
    )
    assert [covered(model, level) for level in (0.8, 0.95)] == pytest.approx([0.8, 0.95], abs=0.05)
    assert covered(model, 0.8, NEW[:200].assign(a=np.nan), ACTUAL[:200]) > 0.7


@pytest.mark.slow
def test_by_time_the_latest_rows_are_learnt_too(cli, tmp_path):
    X, y = table(400)
    X["day"], X["store"] = np.arange(400) + 7, np.where(np.arange(400) < 370, "old", "new")
    X.assign(y=y + 60 * (X["store"] == "new")).to_csv(tmp_path / "t.csv", index=False)
    assert (
        "fitted again"
        in cli(
            "fit",
            tmp_path / "t.csv",
            "--target",
            "y",
            "--time",
            "day",
            "--preset",
            SHORT,
            "--out",
            tmp_path / "m",
        ).out
    )
    assert (benchmark.load(tmp_path / "m").predict(X[380:]) - y[380:]).mean() > 40


def test_a_category_of_the_held_out_rows_alone_is_unknown():
    data = from_memory(pd.DataFrame({"store": list("ab") * 10 + ["c"]}), np.arange(21.0))
    (known,) = known_of(data.schema, data.inputs[:20], PROTOCOL.encoding)
    assert known.unknown(np.array([0.0, 1, 2, -1, np.nan])).tolist() == [False, False, True, True, True]


def test_a_value_that_was_never_missing_widens_the_intervals(model):
    with pytest.warns(UserWarning, match="In 2,000 rows, first in row 0, 'a' is empty"):
        assert covered(model, 0.9, NEW.assign(a=np.nan)) > 0.85


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_row_depends_on_no_other_row_and_on_no_unused_column(model):
    rough = pd.concat([NEW[:3], pd.DataFrame({"a": [np.nan, 1e9], "b": [0, np.nan]})], ignore_index=True)
    rough["note"], rough[7] = np.full(5, 1j), [[1], {}, b"\xff", None, "=x"]
    alone = np.concatenate([model.predict_interval(rough[i : i + 1][["a", "b"]]) for i in range(5)])
    np.testing.assert_allclose(model.predict_interval(rough), alone, rtol=1e-5)


def test_a_target_that_is_mostly_zero_gets_lopsided_intervals_that_stop_there():
    (X, _), random = table(), np.random.default_rng(0)
    y = np.where(random.random(600) < 0.75, 0, random.lognormal(size=600))
    with pytest.warns(UserWarning, match=r"No target is negative.*bounds=\(0, None\)"):
        Regressor(preset="smoke", bounds=(None, None)).fit(X, y)
    low, middle, high = Regressor(preset=SHORT).fit(X, y).predict_quantiles(NEW, [0.05, 0.5, 0.95]).T
    assert (low.min(), np.median(middle) < 0.05, np.median(high)) == (0, True, pytest.approx(2.3, abs=0.8))
    for bounds, words in (
        ((0.5, None), "leave out"),
        ((3, 1), "a lower and a higher"),
        (0, "a lower and a higher"),
    ):
        with pytest.raises(ValueError, match=words):
            Regressor(preset="smoke", bounds=bounds).fit(X, y)


def test_weights_decide_whose_targets_are_learnt_and_sparse_rows_are_taken():
    (X, y), heavy = table(), np.arange(600) % 2
    model = Regressor(preset=SHORT).fit(sparse.csr_array(X), y + 20 * heavy, sample_weight=1 + 8 * heavy)
    assert np.mean(model.predict(sparse.csr_array(NEW)) - ACTUAL) == pytest.approx(18, abs=1)


def test_groups_keep_their_own_offsets_out_of_the_calibration():
    random, groups = np.random.default_rng(0), np.arange(600) % 30
    X, y = random.normal(size=(30, 3))[groups], random.normal(0, 5, 30)[groups] + random.normal(0, 0.1, 600)
    widths = [
        np.ptp(Regressor(preset=SHORT).fit(X, y, groups=g).predict_interval(X[:30], 0.9), axis=1).mean()
        for g in (None, groups)
    ]
    assert widths[1] > max(12, 1.5 * widths[0])


def test_folds_respect_groups_and_time():
    codes = np.random.default_rng(0).integers(40, size=300)
    folds = ByGroup(codes, 0).folds(300, None, 5, [0])
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(300))
    assert not any(set(codes[train]) & set(codes[held]) for train, held in folds)
    folds = ByTime(codes).folds(300, None, 5, [0])
    assert [codes[train].max() < codes[held].min() for train, held in folds] == [True] * 5


def test_copies_of_a_row_become_its_weight():
    X, y = table(50)
    copied = Sample.of(from_memory(pd.concat([X, X[:10]]), np.r_[y, y[:10]], test_share=0))
    assert sorted(copied.weights * 60 / 50) == pytest.approx([1] * 40 + [2] * 10)


def test_sets_of_classes_hold():
    (X, y), labels = table(), np.array(["low", "mid", "high"])
    model = Classifier(preset=SHORT).fit(X[["a"]], labels[np.digitize(y, [92, 108])])
    truth = labels[np.digitize(ACTUAL, [92, 108])][:, None] == model.classes_
    assert model.predict_set(NEW, 0.95)[truth].mean() == pytest.approx(0.95, abs=0.025)


def read(tmp_path, text, **more):
    (tmp_path / "t.csv").write_text(text)
    return load_file(tmp_path / "t.csv", target="y", splits=1, **more)


def lines(header, row):
    return "\n".join([header, *map(row, range(60))]) + "\n"


def new(tmp_path, data, text, **options):
    (tmp_path / "new.csv").write_text(text)
    return np.concatenate(list(read_file(data.schema, tmp_path / "new.csv", ReadOptions(**options)).chunks))


def test_leading_zeros_make_codes_which_are_found_again_without_them(tmp_path):
    data = read(tmp_path, lines("zip,y", lambda i: f"{('05467', '90210', '10001')[i % 3]},{i / 7}"))
    assert data.schema.columns[0].categories == ("05467", "10001", "90210")
    assert new(tmp_path, data, "zip,id\n5467,a\n05467,b\n").ravel().tolist() == [0, 0]
    assert (
        read(tmp_path, lines("x,y", lambda i: f"{i % 9:02}{'.5' * (i % 2)},{i / 7}")).schema.columns[0].kind
        == "number"
    )


def test_a_stray_zero_and_a_padded_target_stay_numbers(tmp_path):
    data = read(tmp_path, lines("x,y", lambda i: f"{'045' if i == 9 else 3 * i % 50},{i % 30:02}"))
    assert (data.schema.columns[0].kind, data.task) == ("number", "regression")


def test_a_model_reads_its_own_training_file(tmp_path):
    text = lines("x\ty", lambda i: "\t".join(["1.234.567" if i == 9 else f"{600 + i}.040", f"{i},5"]))
    data = read(tmp_path, text)
    np.testing.assert_array_equal(new(tmp_path, data, text), data.inputs)


def test_na_among_codes_is_asked_about_and_among_words_is_named(tmp_path):
    regions = lines("x,y", lambda i: f"{i % 7},{('NA', 'EU', 'APAC')[i % 3]}")
    with pytest.raises(InputError, match=r"'NA' in 20 rows.*--type COLUMN=exact"):
        read(tmp_path, regions)
    assert read(tmp_path, regions, options=ReadOptions(types={"y": "exact"})).classes == ("APAC", "EU", "NA")
    assert "'NA' in 20 rows, which is taken for no value" in " ".join(
        remarks_of(read(tmp_path, regions.replace("EU", "Europe")))
    )


def test_counts_and_a_row_of_units_are_named(tmp_path):
    assert "--task regression" in remarks_of(read(tmp_path, lines("x,y", lambda i: f"{i % 7},{i % 6}")))[0]
    with pytest.raises(InputError, match=r"line 2.*if it holds units"):
        read(tmp_path, lines("x,y\nkg,(m)", lambda i: f"{i % 7},{i / 7}"))


def test_no_other_row_decides_how_a_date_or_a_number_is_read(tmp_path):
    by_day, by_year = (
        read(tmp_path, lines("on,x,y", lambda i, f=f: f"{f % (i % 28 + 1)},{i % 5}.5,{i / 7}"))
        for f in ("%02d/03/2024", "2024-03-%02d")
    )
    assert (
        new(tmp_path, by_day, "on,x\n02/11/2024,1\n")[0, 0]
        == new(tmp_path, by_year, "on,x\n2024-11-02,1\n")[0, 0]
    )
    mixed = "on,x\n02/11/2024,1\n11/25/2024,1\n"
    for data, words in (
        (by_day, r"line 3.*does not have the day first"),
        (by_year, r"line 2.*could start with"),
    ):
        with pytest.raises(InputError, match=words):
            new(tmp_path, data, mixed)
        assert np.diff(new(tmp_path, data, mixed, date_order="mdy")[:, 0]) == 288
    with pytest.raises(InputError, match=r"'1\.234' could have a decimal mark"):
        new(tmp_path, by_year, "on;x\n2024-01-01;1.234\n2024-01-01;2,5\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "more", [("--bounds", "-inf", "1e3"), ("--time", "day"), ("--group", "shop"), ("--method", "gp")]
)
def test_the_commands_write_a_page_and_carry_identifiers_through(cli, refused, tmp_path, more):
    X, y = table(300)
    X.assign(day=np.arange(300) // 3 + 7, shop=np.tile(["<b>", *"vwxyzklmn"], 30), y=y).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert (
        cli(
            "fit", tmp_path / "t.csv", "--target", "y", "--preset", SHORT, "--out", tmp_path / "m", *more
        ).status
        == 0
    )
    page = (tmp_path / "m" / "report.html").read_text()
    assert all(words in page for words in ("Boosted trees", "Coverage at each level", "Which columns matter"))
    assert ("<b>" in page, "no better than a constant" in page) == (False, False)
    (tmp_path / "n.csv").write_text(
        "id,a,b,day,shop,mean\n007,50,0,20,v,1\n=1+1,99999,0,20,v,1\n-5,50,1,20,v,1\n"
    )
    predict = ("predict", tmp_path / "m", tmp_path / "n.csv", "--out", tmp_path / "p.csv")
    assert "first in line 3, 'a' lies outside" in cli(*predict, "--keep", "ID", "--quantiles", 0.025, 0.5).out
    written = pd.read_csv(tmp_path / "p.csv", dtype={"id": str})
    assert (written["id"].tolist(), written["outside_range"].tolist()) == (["007", "'=1+1", "-5"], [0, 1, 0])
    np.testing.assert_allclose(written["q0.025"], written["lower"])
    assert written["q0.5"][0] == pytest.approx(100, abs=3)
    assert "a column 'mean' of their own" in refused(*predict, "--keep", "mean")


@pytest.mark.slow
def test_a_fit_that_learns_nothing_says_so_and_its_page_goes_with_its_model(cli, tmp_path, model):
    X, _ = table(300)
    X.assign(y=np.random.default_rng(5).choice(["p", "q"], 300)).to_csv(tmp_path / "t.csv", index=False)
    assert (
        "no better than a constant"
        in cli("fit", tmp_path / "t.csv", "--target", "y", "--preset", "smoke", "--out", tmp_path / "m").out
    )
    with warnings.catch_warnings(action="error"):
        model.save(tmp_path / "m")
    assert not (tmp_path / "m" / "report.html").exists()
