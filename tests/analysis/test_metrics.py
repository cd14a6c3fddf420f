import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.metrics import log_loss, mean_pinball_loss, roc_auc_score

from analysis.distributions.mixtures import CategoricalMixture, GaussianMixture
from analysis.metrics import score


def standard_normal(rows):
    return GaussianMixture([1.0], np.zeros((1, rows)), np.ones((1, rows)))


def classifier(probs):
    return CategoricalMixture([1.0], [probs])


def test_regression_metrics_of_two_modes():
    mixture = GaussianMixture([0.5, 0.5], [[-3.0] * 3, [3.0] * 3], np.ones((2, 3)))
    # The central 95% interval ends at 3 + 1.645; the moment-matched Gaussian's would end at 6.2.
    y = np.array([0.0, -4.6, 4.7])
    metrics = score(mixture, y)
    assert metrics["rmse"] == pytest.approx(np.sqrt((4.6**2 + 4.7**2) / 3))
    assert metrics["ll"] == pytest.approx(np.log((stats.norm.pdf(y, -3) + stats.norm.pdf(y, 3)) / 2).mean())
    assert metrics["ll_gaussian"] == pytest.approx(stats.norm.logpdf(y, 0, np.sqrt(10)).mean())
    assert metrics["coverage95"] == pytest.approx(2 / 3)


def test_crps_of_a_standard_normal_at_its_mean():
    assert score(standard_normal(1), [0.0])["crps"] == pytest.approx((np.sqrt(2) - 1) / np.sqrt(np.pi))


def test_rce_by_hand():
    one_in_each_bin = stats.norm.ppf(0.5 + np.arange(0.05, 1, 0.1) / 2) * np.tile([1, -1], 5)
    assert score(standard_normal(10), one_in_each_bin)["rce"] == pytest.approx(0)
    assert score(standard_normal(3), [2.0, -3.0, 100.0])["rce"] == pytest.approx(0.9)
    assert score(standard_normal(4), [0.0, 3.0, 3.0, 3.0])["rce"] == pytest.approx(0.25 * 0.15 + 0.75 * 0.65)


def test_width_is_that_of_the_mixture_after_the_noise_factor():
    means, stds = np.array([[-3.0, 0.0], [3.0, 1.0]]), np.array([[1.0, 0.1], [0.5, 4.0]])

    def quantile(row, level):
        def excess(y):
            return stats.norm.cdf(y, means[:, row], 2 * stds[:, row]) @ [0.3, 0.7] - level

        return optimize.brentq(excess, -99, 99)

    widths = [quantile(row, 0.975) - quantile(row, 0.025) for row in range(2)]
    found = score(GaussianMixture([0.3, 0.7], means, stds), [0.0, 0.0], noise_factor=2)
    assert found["width95"] == pytest.approx(np.mean(widths))


def test_scoring_finds_two_quantiles(monkeypatch):
    levels, quantile = [], GaussianMixture.quantile
    monkeypatch.setattr(GaussianMixture, "quantile", lambda self, p: levels.append(p) or quantile(self, p))
    score(standard_normal(3), [0.0, 1.0, 2.0])
    assert sorted(levels) == pytest.approx([0.025, 0.975])


@pytest.mark.parametrize("spread", [0.3, 1, 4])
def test_coverage_error_against_counting_the_targets_in_many_intervals(spread):
    y, claimed = np.random.default_rng(0).normal(0.2, spread, 31), (np.arange(20_000) + 0.5) / 20_000
    low, high = stats.norm.interval(claimed[:, None])
    observed = ((low <= y) & (y <= high)).mean(axis=1)
    found = score(standard_normal(31), y)["coverage_error"]
    assert found == pytest.approx(np.abs(observed - claimed).mean(), abs=1e-4)


@pytest.mark.parametrize("target", [0.0, 99.0])
def test_coverage_error_is_a_half_at_worst(target):
    assert score(standard_normal(4), [target] * 4)["coverage_error"] == pytest.approx(0.5)


def test_calibration_accepts_two_true_modes():
    rng, rows = np.random.default_rng(0), 4000
    mixture = GaussianMixture([0.5, 0.5], [[-3.0] * rows, [3.0] * rows], np.full((2, rows), 0.3))
    metrics = score(mixture, rng.normal(rng.choice([-3, 3], rows), 0.3))
    assert metrics["coverage_error"] < 0.015
    assert metrics["rce"] < 0.01


def test_chance_alone_gives_the_coverage_error_that_the_docs_state():
    draws = np.random.default_rng(0).normal(size=(1000, 100))
    errors = [score(standard_normal(100), y, names=["coverage_error"])["coverage_error"] for y in draws]
    assert np.mean(errors) == pytest.approx(0.31 / np.sqrt(100), rel=0.05)


def test_uniform_predictions_over_ten_classes():
    metrics = score(classifier(np.full((10, 10), 0.1)), np.arange(10))
    assert metrics == pytest.approx({"error": 0.9, "ll": -np.log(10), "brier": 0.9, "ece": 0, "auroc": 0.5})


def test_ece_of_a_constant_confidence():
    assert score(classifier([[0.85, 0.15]] * 5), [0, 0, 0, 1, 1])["ece"] == pytest.approx(0.25)


def test_a_confidence_of_one_belongs_to_the_last_bin():
    assert score(classifier([[0.95, 0.05], [1.0, 0.0]]), [0, 1])["ece"] == pytest.approx(0.475)


def test_ece_weights_bins_by_their_counts():
    metrics = score(classifier([[0.55, 0.45], [0.25, 0.75], [0.75, 0.25], [0.75, 0.25]]), [1, 1, 0, 0])
    assert metrics["ece"] == pytest.approx(0.25 * 0.55 + 0.75 * 0.25)


def test_classification_metrics_average_probabilities_first():
    rng = np.random.default_rng(0)
    probs, labels = rng.dirichlet(np.ones(4), (2, 50)), rng.integers(4, size=50)
    mean = 0.3 * probs[0] + 0.7 * probs[1]
    metrics = score(CategoricalMixture([0.3, 0.7], probs), labels)
    assert metrics["ll"] == pytest.approx(-log_loss(labels, mean))
    assert metrics["brier"] == pytest.approx(((mean - np.eye(4)[labels]) ** 2).sum(axis=1).mean())
    assert metrics["error"] == pytest.approx(np.mean(mean.argmax(axis=1) != labels))


def test_diverged_predictions_score_nan_throughout():
    regression = score(GaussianMixture([1.0], [[np.nan, 0.0]], [[1.0, 1.0]]), [0.0, 0.0])
    classification = score(classifier([[np.nan, np.nan], [0.5, 0.5]]), [0, 0])
    assert np.isnan([*regression.values(), *classification.values()]).all()


def test_the_interval_score_is_the_quantile_loss_of_the_two_ends():
    y = np.array([-3.0, 0.1, 1.0, 2.5])
    losses = [mean_pinball_loss(y, np.full(4, stats.norm.ppf(p)), alpha=p) for p in (0.025, 0.975)]
    assert score(standard_normal(4), y)["interval_score"] == pytest.approx(2 / 0.05 * sum(losses))


def test_a_tied_target_is_covered_by_the_share_of_its_cell_that_the_interval_holds():
    inside = (0.975 - stats.norm.cdf(1.5)) / (stats.norm.cdf(2.5) - stats.norm.cdf(1.5))
    found = score(standard_normal(3), [0.0, 2.0, -3.0], resolution=1)
    assert found["coverage95"] == pytest.approx((1 + inside) / 3)


@pytest.mark.parametrize("classes", [2, 4])
def test_auroc_is_that_of_scikit_learn_with_ties(classes):
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=200)
    counts = random.integers(1, 4, (200, classes)) + np.eye(classes)[labels]
    probs = counts / counts.sum(1, keepdims=True)
    expected = np.mean([roc_auc_score(labels == each, probs[:, each]) for each in range(classes)])
    assert score(classifier(probs), labels)["auroc"] == pytest.approx(expected)


def test_auroc_passes_over_classes_that_no_test_row_has():
    given = classifier([[0.6, 0.1, 0.3], [0.2, 0.7, 0.1], [0.5, 0.1, 0.4]])
    assert score(given, [0, 2, 0])["auroc"] == pytest.approx(0.5)
    assert np.isnan(score(given, [2, 2, 2])["auroc"])


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_a_temperature_from_other_rows_mends_a_classifiers_confidence(temperature):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (2, 4000, 5))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(2)
    validated, tested = (classifier(special.softmax(temperature * each, axis=1)) for each in logits)
    fitted = validated.fit_temperature(labels[0])
    assert fitted == pytest.approx(temperature, rel=0.05)
    found = score(tested, labels[1], temperature=fitted)
    truth = score(classifier(special.softmax(logits[1], axis=1)), labels[1])
    assert (found["ll_tempered"], found["ece_tempered"]) == pytest.approx(
        (truth["ll"], truth["ece"]), abs=0.01
    )
    assert found["ll"] == score(tested, labels[1])["ll"]


def test_rows_without_an_error_do_not_make_a_classifier_certain():
    assert 0.3 < classifier([[0.9, 0.1]] * 20).fit_temperature([0] * 20) < 1
