"""Each rule is given made-up results, once as its claim would have them and once the other way."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from methods.core.registry import ALL
from results.scripts import claims, tables
from results.scripts.claims.judging import Measure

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
    t["depth"] = 2 * (t.target == "real") if right else t.start
    t["kl"], t["bic"], t["ll"] = 100 if right else 1, 100, sign * (t.method != "bpd")

    t = made["synthetic", "runs"] = grid(method=["bpd", "dropout"], points=[20, 500, 2000], seed=range(20))
    t["depth"] = t["active_units"] = t.points.map({20: 1, 500: 3, 2000: 4}) if right else 9
    t["epistemic"], t["aleatoric"], t["validation_ll"] = sign / t.points, 0.1, 0
    t["rmse"] = (t.method == ("dropout" if right else "bpd")) * (1 + t.seed % 2)

    t = made["uci-standard", "scores"] = grid(dataset=list("abcdefghi"), method=ALL, split=range(5))
    t["ll"] = (t.method != "bpd") * -sign * (1 + t.split) + (t.method == "bpd") * (not right) * 9 * (
        t.split - 2
    )
    t["ll"] += 0.5 * (t.method == "dropout")
    t["rmse"] = -t.ll

    t = made["truncation", "points"] = grid(dataset=IMAGES, method=ALL, max_depth=[5, 10, 50])
    t["error"] = sign * 0.1 * ((t.max_depth == 5) | (t.max_depth == 50) & ((t.method != "bpd") | (not right)))

    for folder, seeds in (("images-quick", [0]), ("images-seeds", [1, 2])):
        t = made[folder, "scores"] = grid(dataset=IMAGES, method=ALL, seed=seeds)
        t["error"], t["seconds"] = sign * (t.method != "bpd"), 100.0 ** (sign * (t.method != "bpd"))

    made["width", "points"] = grid(
        dataset=IMAGES, method=["bpd"], width=[64], depth=[6 if right else 12], active_share=[0.1]
    )
    t = made["width-mlp", "points"] = grid(method=["bpd"], width=[16, 128, 512], run=SEEDS)
    t["depth"] = sign * (t.width == 16)

    t = made["shift", "scores"] = grid(dataset=IMAGES, method=ALL, level=[1, 2], change=["fog", "blur"])
    t["ece"], t["ll"] = sign * (t.method != "bpd"), sign * (t.method == "ensemble")

    learners = ["bpd", "bpd-fresh", "ewc", "ogd", "sgd-dropout", "sgd"]
    streams = {"stream": ["permuted", "rotated"], "seed": SEEDS, "after": [1, 5]}
    t = made["continual", "accuracies"] = grid(**streams, method=learners, task=[1, 5])
    t["accuracy"] = 0.95 + sign * 0.01 * (t.method == "bpd")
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
    return lambda folder, table: made[folder, table]


@pytest.mark.parametrize(("sign", "verdict"), [(1, "holds"), (-1, "fails")])
def test_every_rule_can_go_either_way(monkeypatch, sign, verdict):
    def prior_draws(alpha, beta, seed):
        return pd.DataFrame({"depth": [sign * alpha] * 2, "width": [sign * beta] * 2})

    monkeypatch.setattr(claims.tables, "prior_draws", prior_draws)
    found = claims.verdicts(world(sign)).set_index("claim")["verdict"]
    assert found.to_dict() == dict.fromkeys(range(1, 24), verdict)


def test_an_interval_by_hand():
    half = 4.303 / math.sqrt(3)  # Student's t on two degrees of freedom, and an sd of 1
    assert Measure("", [1, 2, 3]).interval == pytest.approx((2, 2 - half, 2 + half), abs=1e-3)
    verdicts = [Measure("", [1, 2, 3], low).verdict for low in (-1, 0, 5)]
    assert verdicts == ["holds", "cannot tell", "fails"]
    assert Measure("", [9], 0).verdict == "cannot tell"


def test_the_priors_units_are_those_of_equation_3():
    draws = claims.tables.prior_draws(4, 2, seed=0)
    assert np.mean(draws["depth"] * draws["width"]) == pytest.approx(100 * 4 / 2, rel=0.06)


def test_results_of_another_protocol_or_preset_settle_nothing(tmp_path):
    (tmp_path / "depth").mkdir()
    world(1)("depth", "networks").to_csv(tmp_path / "depth" / "networks.csv")
    untested = "not tested at scale"
    for protocol, preset, verdict in ((2, "quick", untested), (3, "smoke", untested), (3, "quick", "holds")):
        (tmp_path / "depth" / "study.json").write_text(f'{{"protocol": {protocol}, "preset": "{preset}"}}')
        assert claims.CLAIMS[1].judge(claims.stored(tmp_path))[1] == verdict


def test_a_run_that_lacks_a_seed_settles_nothing():
    def read(folder, table):
        return world(1)(folder, table).query("seed < 2 or method != 'dun'")

    assert claims.CLAIMS[11].judge(read)[1] == "not tested at scale"


def test_the_stored_verdicts_are_those_of_the_results():
    stored = pd.read_csv(tables.RESULTS / "claims.csv", keep_default_na=False)
    assert stored.to_dict("list") == claims.verdicts(claims.stored(tables.RESULTS)).to_dict("list")
