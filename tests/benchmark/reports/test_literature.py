import pytest

from benchmark.reports.literature import published_figures

UCI = {"boston", "concrete", "energy", "kin8nm", "naval", "power", "protein", "wine", "yacht"}


@pytest.fixture(scope="module")
def figures():
    """Those of Gal and of the DUN paper."""
    return (
        published_figures()
        .query("label.str.contains('Gal|DUN')")
        .set_index(["label", "metric", "dataset"])
        .sort_index()
    )


def test_every_series_covers_the_nine_data_sets_and_names_its_source(figures):
    assert figures.index.is_unique
    for _, series in figures.groupby("label"):
        assert set(series.index.get_level_values("dataset")) == UCI
    assert figures["source"].str.contains("commit").all()
    assert set(figures.xs("protein", level="dataset")["splits"]) == {5}


def test_the_newer_figures_hold_the_best_published_and_flag_wines_spikes():
    newer = published_figures().query("metric == 'll' and label != 'TabPFN, unreviewed' and caution == ''")
    best = newer[newer["splits"].notna()].groupby("dataset")["mean"].max()
    assert best.tolist() == [-2.32, -2.75, -0.37, 1.31, 6.49, -2.6, -1.95, -0.87, -0.05]


def test_the_gap_figures_are_of_all_83_splits():
    dun = published_figures("gap").query("label == 'DUN, DUN paper' and metric == 'll_gaussian'")
    assert (dun["splits"].sum(), dun.set_index("dataset")["mean"]["boston"]) == (83, -3.107)


def test_each_source_keeps_its_own_likelihood_and_kind_of_spread(figures):
    kinds = {("Gal" in label, metric, kind) for (label, metric, _), kind in figures["spread_kind"].items()}
    assert kinds == {
        (True, "ll", "std_error"),
        (True, "rmse", "std_error"),
        (False, "ll_gaussian", "std"),
        (False, "rmse", "std"),
    }


@pytest.mark.parametrize(
    ("metric", "dataset", "mean", "error"),
    [("ll", "boston", -2.40, 0.04), ("rmse", "boston", 2.90, 0.18), ("rmse", "yacht", 0.67, 0.05)],
)
def test_figures_from_gals_logs_round_to_those_of_his_readme(figures, metric, dataset, mean, error):
    row = figures.loc["MC dropout, Gal, all splits", metric, dataset]
    assert (row["mean"], row["spread"]) == pytest.approx((mean, error), abs=0.005)


def test_no_rmse_is_mostly_rounding(figures):
    naval = figures.xs(("rmse", "naval"), level=("metric", "dataset"))
    assert naval.index.str.contains("Gal").all()
    assert naval["mean"].between(1e-4, 1e-3, inclusive="neither").all()


def test_diverged_runs_carry_a_caution(figures):
    flagged = {(label, dataset) for label, _, dataset in figures.index[figures["caution"] != ""]}
    assert flagged == {("Ensemble of 5, DUN paper", "kin8nm"), ("Ensemble of 5, DUN paper", "wine")}
