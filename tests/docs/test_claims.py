"""Each rule is given made-up results, once as its claim would have them and once the other way."""

import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest

from analysis import claims
from analysis.claims.judging import BASELINES, RULES, Measure
from analysis.statistics.structure import dropout_kept
from benchmark.protocol import PROTOCOL
from methods.core.registry import ALL
from results.scripts import tables

SEEDS, IMAGES = range(5), ("mnist", "fashion-mnist", "cifar10")


def grid(**levels):
    return pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))


def world(sign):
    """With 1 the paper and the poster are right, and with -1 they are wrong."""
    right, made = sign > 0, {}
    t = made["depth", "networks"] = grid(
        method=["bpd", "bpd-gate-kl", "bpd-alternating"],
        target=["noise", "linear", "real"],
        rows=[200, 7000],
        start=[3, 12],
        seed=SEEDS,
    )
    t["depth"] = t["pi_sum"] = 2 * (t.target == "real") if right else t.start
    t["kl"], t["bic"], t["ll"] = 100 if right else 1, 100, sign * (t.method != "bpd")

    t = made["synthetic", "runs"] = grid(method=["bpd", "dropout"], points=[20, 500, 2000], seed=range(20))
    t["depth"] = t["active_units"] = t.points.map({20: 1, 500: 3, 2000: 4}) if right else 9
    t["epistemic"], t["aleatoric"], t["validation_ll"] = sign / t.points, 0.1 + 1 / t.points, 0
    t["noise_factor"] = 1
    t["rmse"] = (t.method == ("dropout" if right else "bpd")) * (1 + t.seed % 2)

    t = made["uci-as-published", "scores"] = grid(
        dataset=list("abcdefghi"), method=[*ALL, "bpd-squared"], split=range(5)
    )
    t["ll"] = (t.method != "bpd") * -sign * (1 + t.split) + (t.method == "bpd") * (not right) * 9 * (
        t.split - 2
    )
    t["ll"] += 0.5 * (t.method == "dropout")
    t["rmse"], t["ll_gaussian"], t["validation_ll"] = -t.ll, t.ll, 1.0 * (t.method == "bpd")

    t = made["truncation", "points"] = grid(dataset=IMAGES, method=ALL, max_depth=[5, 10, 50], seed=SEEDS)
    t["train_error"], t["seconds"] = 0, np.where((t.method == "bpd") & (not right), 99, t.max_depth)
    t.loc[(t.method == "bpd") & right, "seconds"] = 5
    worse = (t.max_depth == 5) | (t.max_depth == 50) & ((t.method != "bpd") | (not right))
    t["error"] = 0.2 + sign * 0.1 * worse

    for folder, seeds in (("images-quick", [0]), ("images-seeds", [1, 2])):
        t = made[folder, "scores"] = grid(dataset=IMAGES, method=ALL, seed=seeds)
        t["error"] = 0.2 + 0.1 * sign * (t.method != "bpd")

    t = made["width", "points"] = grid(dataset=IMAGES, method=["bpd"], width=[16, 64, 128, 256], seed=SEEDS)
    t["depth"], t["active_share"] = (6 if right else 12) + sign * (t.width == 16), 0.1
    t["open_layers"] = t.depth

    t = made["shift", "scores"] = grid(dataset=IMAGES, method=ALL, level=[1, 90], seed=SEEDS)
    t["ece"], t["ll"] = sign * (t.method != "bpd"), sign * (t.method == "ensemble")

    learners = ["bpd", "bpd-fresh", "ewc", "ogd", "sgd-dropout", "sgd"]
    streams = {"stream": ["permuted", "rotated"], "seed": SEEDS, "after": [1, 5]}
    t = made["continual", "accuracies"] = grid(**streams, method=learners, task=[1, 5])
    t["accuracy"] = t["validation_accuracy"] = 0.95 + sign * 0.01 * (t.method == "bpd")
    t.loc[t.after == 1, "accuracy"] = 0.99
    t = made["continual", "layers"] = grid(**streams, method=["bpd"], layer=[1, 2])
    t["pi"] = right * t.after / 5

    poster = {"seed": SEEDS, "prediction": ["mc", "standard"], "position": ["before pooling", "no dropout"]}
    t = made["poster", "curves"] = grid(**poster, part=["test"], step=[9], training_images=[1, 2, 3])
    t["ll"] = sign * (t.position != "no dropout")
    t = made["poster", "corruption"] = grid(**poster, corrupted=[0, 40], ece=[0.01 if right else 0.2])
    t["error_auroc"] = 0.5 + 0.4 * sign
    t["accuracy"], t["confidence"] = sign * (t.prediction == "mc"), sign * (t.prediction != "mc")
    t = made["poster", "passes"] = grid(seed=SEEDS, test_rate=[0, 0.1, 0.5], passes=[1, 20])
    t["error"], t["error_sd"] = -sign * t.test_rate, sign * t.test_rate
    return made


def store(folder, made, preset="paper", protocol=PROTOCOL.number, **record):
    for (name, table), rows in made.items():
        (folder / name).mkdir(exist_ok=True)
        rows.to_csv(folder / name / f"{table}.csv", index=False)
        (folder / name / "study.json").write_text(
            json.dumps({"protocol": protocol, "preset": preset} | record)
        )
    return claims.verdicts(folder, PROTOCOL.number).set_index("claim")


@pytest.mark.parametrize(("sign", "verdict"), [(1, "holds"), (-1, "fails")])
def test_every_rule_can_go_either_way(monkeypatch, tmp_path, sign, verdict):
    monkeypatch.setattr(
        claims.tables, "prior_shape", lambda a, b: {"depth": sign * (a > b), "width": sign * (a < b)}
    )
    unrefutable = dict.fromkeys((1, 13, 17), "holds" if sign > 0 else "cannot tell")
    expected = dict.fromkeys(range(1, 24), verdict) | unrefutable | {19: "no verdict"}
    assert store(tmp_path, world(sign))["verdict"].to_dict() == expected


def test_no_claim_fails_by_a_figure_that_our_own_settings_decide_or_by_a_baselines_place(tmp_path):
    made = world(1)
    made["synthetic", "runs"]["depth"] *= 3
    made["continual", "accuracies"][["accuracy", "validation_accuracy"]] -= 0.1
    scores = made["uci-as-published", "scores"]
    scores.loc[scores["method"] == "dropout", ["ll_gaussian", "rmse"]] = -99, 99
    found = store(tmp_path, made)["verdict"]
    assert found[[4, 16, 7]].tolist() == ["cannot tell", "cannot tell", "holds"]


def test_a_true_claim_fails_no_more_often_for_having_many_measures(monkeypatch, tmp_path):
    """Alone, the first measure's interval lies just under 0."""
    unlucky, sound = Measure("", [-1.7, -2.7, -3.7], 0), Measure("", [9, 9.1, 9.2], 0)
    for others, verdict in ((0, "fails"), (3, "cannot tell")):
        monkeypatch.setitem(RULES, 3, lambda read, others=others: [unlucky, *[sound] * others])
        assert store(tmp_path, {}).loc[3, "verdict"] == verdict


def test_on_the_curve_validation_may_give_bpd_its_authors_loss():
    runs = world(-1)["synthetic", "runs"]
    squared = runs.query("method == 'bpd'").assign(method="bpd-squared", rmse=-1.0, validation_ll=1)
    assert next(RULES[6](lambda *key: pd.concat([runs, squared], ignore_index=True))).verdict == "holds"


def test_a_claim_names_every_folder_that_its_rule_reads():
    made, opened = world(1), set()

    def read(folder, table):
        opened.add(folder)
        return made[folder, table]

    for number, claim in claims.CLAIMS.items():
        opened.clear()
        list(RULES[number](read))
        assert opened <= set(claim.results) <= set(claims.RESULTS)
    assert ("bpd", *BASELINES) == ALL


def test_an_interval_by_hand():
    half = 4.303 / math.sqrt(3)  # Student's t on two degrees of freedom, and an sd of 1
    assert Measure("", [1, 2, 3]).interval == pytest.approx((2, 2 - half, 2 + half), abs=1e-3)
    verdicts = [Measure("", [1, 2, 3], low).verdict for low in (-1, 0, 5)]
    assert verdicts == ["holds", "cannot tell", "fails"]
    assert Measure("", [9], 0).verdict == "cannot tell"


def test_the_priors_units_are_those_of_equation_3():
    shape = claims.tables.prior_shape(4, 2)
    assert shape["depth"] * shape["width"] == pytest.approx(100 * 4 / 2, rel=0.06)


def test_nothing_fails_below_its_sources_scale(tmp_path):
    found = store(tmp_path, world(-1), "quick")
    for number in (*range(7, 16), *range(20, 24)):
        assert found.loc[number, "verdict"] == "not tested at scale"
        assert "our rule needs" in found.loc[number, "decisive"]
    assert found.loc[13, "command"].endswith("--preset paper --out results/width")
    assert "--preset standard --seed 1 2 3 4 --out results/images-seeds" in found.loc[11, "command"]
    assert found.loc[2, "verdict"] == "fails"
    assert store(tmp_path, world(1), "quick").loc[13, "verdict"] == "holds"


@pytest.mark.parametrize(("images", "verdict"), [(500, "not tested at scale"), (50_000, "fails")])
def test_nothing_fails_on_a_part_of_the_images_whatever_the_preset(tmp_path, images, verdict):
    cifar10 = {"rows": images + 10_000, "test_share": 10_000 / (images + 10_000)}
    for record in ({"sizes": {"train_images": images}}, {"datasets": {"cifar10": cifar10}}):
        assert set(store(tmp_path, world(-1), **record).loc[[9, 11], "verdict"]) == {verdict}


def test_results_that_are_old_small_partial_or_missing_settle_nothing(tmp_path):
    assert set(store(tmp_path, {}).drop(3)["verdict"]) == {"not yet tested"}
    assert set(store(tmp_path, world(1), "smoke").drop(3)["verdict"]) == {"not yet tested"}
    old = store(tmp_path, world(1), protocol=3).drop([3, 19])
    assert set(old["verdict"]) == {"not yet tested"}
    assert old["note"].str.contains("of protocol 3").all()
    partial = {key: rows.query("method != 'dun'") for key, rows in world(1).items() if "method" in rows}
    assert set(store(tmp_path, partial).loc[[7, 10, 11, 12, 15], "verdict"]) == {"not yet tested"}


def test_bpds_loss_on_uci_is_chosen_by_each_splits_own_validation_rows():
    """Another split's validation rows are this one's test rows."""
    scores = grid(dataset=["a"], method=[*ALL, "bpd-squared"], split=range(3))
    squared = scores.method == "bpd-squared"
    scores["rmse"] = squared * 3.0 ** (1 + scores.split)
    scores["validation_ll"] = squared * scores.split.map({0: -100, 1: 1, 2: -1})
    assert claims.tables._uci(lambda *key: scores, "rmse", "mean", True).loc["a", "bpd"] == 9 / 3


def test_what_only_bpd_gets_can_save_a_claim_from_failing_but_cannot_make_it_hold(tmp_path):
    made = world(1)
    scores = made["uci-as-published", "scores"]
    scores["method"] = scores["method"].replace({"bpd": "bpd-squared", "bpd-squared": "bpd"})
    runs = made["synthetic", "runs"]
    runs["noise_factor"] = runs["aleatoric"] / 0.5  # it learns 0.5 at every size
    assert store(tmp_path, made)["verdict"][[5, 7]].tolist() == ["cannot tell"] * 2


def test_a_lead_over_all_rivals_needs_no_wider_interval_than_one_over_each(tmp_path):
    made = world(1)
    for key in (("images-quick", "scores"), ("images-seeds", "scores")):
        rows = made[key]
        rows["error"] += 0.03 * (rows.seed - 1) * (rows.method == "dun")  # 5.8 standard errors ahead
    found = store(tmp_path, made).loc[11]
    assert found["verdict"] == "holds"
    assert "`dun`" in found["decisive"]


def test_no_claim_fails_where_the_paper_would_be_content(tmp_path):
    made = world(1)
    shifted = made["shift", "scores"]
    shifted.loc[shifted.method == "bpd", "ll"] = 5  # above the ensemble's
    points = made["truncation", "points"]
    points.loc[points.max_depth == 10, "error"] = 0.35
    made["truncation", "points"] = pd.concat(
        [points, points.query("max_depth == 10").assign(max_depth=40, error=0.1)]
    )
    assert store(tmp_path, made)["verdict"][[10, 15]].tolist() == ["cannot tell", "holds"]


def test_dropout_kept_is_the_rate_of_plain_dropout():
    kept = dropout_kept(pd.Series(["0.8 0.8 0", "1 1 0", None, "1 0.5"]))
    assert kept.to_dict() == pytest.approx({0: 0.2, 1: 0, 3: 0.25 / 1.5})


def test_a_sweep_is_timed_over_the_papers_ten_depths():
    (measure, *_) = RULES[12](lambda *key: world(1)[key])
    assert measure.interval[0] == pytest.approx(sum(range(5, 51, 5)) / 5)


def test_the_stored_verdicts_are_those_of_the_results():
    stored = pd.read_csv(tables.RESULTS / "claims.csv", keep_default_na=False, dtype={"figure": str})
    assert stored.to_dict("list") == claims.verdicts(tables.RESULTS, PROTOCOL.number).to_dict("list")
