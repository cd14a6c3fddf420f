import tracemalloc

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from analysis.distributions.mixtures import CategoricalMixture, GaussianMixture
from analysis.distributions.predictive import from_arrays


def fit_noise_factor(mixture, y):
    return mixture.fit_noise_factor(y, (1e-3, 1e3))


def random_mixture(components=4, rows=3, seed=0):
    rng = np.random.default_rng(seed)
    shape = (components, rows)
    mixture = GaussianMixture(
        rng.dirichlet(np.ones(components)), rng.normal(size=shape), rng.uniform(0.3, 1.5, shape)
    )
    return mixture, rng.normal(0, 1.5, rows)


def density(mixture, row, x):
    return mixture.weights @ stats.norm.pdf(x, mixture.means[:, row], mixture.stds[:, row])


def distribution(mixture, row, x):
    return mixture.weights @ stats.norm.cdf(x, mixture.means[:, row], mixture.stds[:, row])


def test_moments_by_hand():
    mixture = GaussianMixture([0.25, 0.75], [[0.0, 1.0], [4.0, 1.0]], [[1.0, 3.0], [3.0, 3.0]])
    assert mixture.mean == pytest.approx([3, 1])
    assert mixture.aleatoric**2 == pytest.approx([7, 9])
    assert mixture.epistemic**2 == pytest.approx([3, 0])
    assert mixture.std**2 == pytest.approx([10, 9])
    assert mixture.typical_noise**4 == pytest.approx(7 * 9)


def test_density_cdf_and_crps_match_quadrature():
    mixture, y = random_mixture(rows=2)
    for row, target in enumerate(y):
        mass = integrate.quad(lambda x, row=row: density(mixture, row, x), -15, target)[0]
        left = integrate.quad(lambda x, row=row: distribution(mixture, row, x) ** 2, -15, target)[0]
        right = integrate.quad(lambda x, row=row: (1 - distribution(mixture, row, x)) ** 2, target, 15)[0]
        assert mixture.log_density(y)[row] == pytest.approx(np.log(density(mixture, row, target)))
        assert mixture.cdf(y)[row] == pytest.approx(mass)
        assert mixture.crps(y)[row] == pytest.approx(left + right)


def test_log_density_is_finite_far_in_the_tail():
    mixture = GaussianMixture([0.5, 0.5], [[0.0], [0.0]], [[1.0], [1.0]])
    assert mixture.log_density([1e4]) == pytest.approx(stats.norm.logpdf(1e4))


@pytest.mark.parametrize("level", [1e-6, 0.025, 0.4, 0.975])
def test_quantile_inverts_the_cdf_across_a_gap_between_modes(level):
    mixture = GaussianMixture([0.5, 0.5], [[-1e3, 0.0], [1e3, 1.0]], [[1e-3, 1.0], [1e-3, 5.0]])
    for row, value in enumerate(mixture.quantile(level)):
        assert distribution(mixture, row, value) == pytest.approx(level, rel=1e-6)


def test_crps_is_chunked_and_a_row_does_not_depend_on_its_chunk():
    mixture, y = random_mixture(components=30, rows=5000)
    tracemalloc.start()
    whole = mixture.crps(y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    last = GaussianMixture(mixture.weights, mixture.means[:, -2:], mixture.stds[:, -2:])
    assert whole[-2:] == pytest.approx(last.crps(y[-2:]))
    assert peak < 30 * 30 * 5000 * 8 / 4


def test_a_component_of_weight_zero_has_no_effect_even_if_nan():
    mixture, y = random_mixture()
    junk = np.full((1, 3), np.nan)
    padded = GaussianMixture(
        np.append(mixture.weights, 0), np.vstack([mixture.means, junk]), np.vstack([mixture.stds, junk])
    )
    assert padded.std == pytest.approx(mixture.std)
    assert padded.log_density(y) == pytest.approx(mixture.log_density(y))
    assert padded.crps(y) == pytest.approx(mixture.crps(y))
    assert padded.quantile(0.3) == pytest.approx(mixture.quantile(0.3))
    assert fit_noise_factor(padded, y) == pytest.approx(fit_noise_factor(mixture, y))


def test_affine_is_a_change_of_variables():
    mixture, y = random_mixture()
    assert mixture.affine(-3, 7).log_density(-3 * y + 7) == pytest.approx(mixture.log_density(y) - np.log(3))


def test_arrays_round_trip_through_a_file(tmp_path):
    gaussian, _ = random_mixture()
    categorical = CategoricalMixture(np.float32([1 / 3] * 3), np.full((3, 2, 4), 0.25, np.float32))
    for mixture in (gaussian, categorical):
        np.savez(tmp_path / "0.npz", index=np.arange(3), **mixture.arrays())
        with np.load(tmp_path / "0.npz") as stored:
            loaded = from_arrays(stored)
        assert type(loaded) is type(mixture)
        for name, array in mixture.arrays().items():
            np.testing.assert_array_equal(loaded.arrays()[name], array)


def test_categorical_by_hand():
    mixture = CategoricalMixture([0.5, 0.5, 0.0], [[[1, 0, 0]], [[0, 1, 0]], [[np.nan] * 3]])
    assert mixture.mean[0] == pytest.approx([0.5, 0.5, 0])
    assert mixture.entropy == pytest.approx([np.log(2)])
    assert mixture.log_density([1]) == pytest.approx([np.log(0.5)])
    assert mixture.log_density([2]) == pytest.approx([np.log(1e-40)])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: GaussianMixture([0.5, 0.6], np.ones((2, 3)), np.ones((2, 3))), "sum to 1"),
        (lambda: GaussianMixture([1.0], np.ones((1, 3)), np.ones((1, 2))), r"\(1, 3\) and \(1, 2\)"),
        (lambda: random_mixture()[0].log_density(np.ones((3, 1))), "a target per row"),
        (lambda: random_mixture()[0].quantile(1.0), "between 0 and 1"),
        (lambda: CategoricalMixture([1.0], [[[0.5, 0.5]]]).log_density([-1]), "from 0 to 1; got -1"),
        (lambda: from_arrays({"weights": np.ones(1)}), "weights, probs; or weights, mean, std"),
    ],
)
def test_bad_input_names_the_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def best_factor_by_search(mixture, y):
    def loss(log_factor):
        return -mixture.scale_noise(np.exp(log_factor)).log_density(y).mean()

    grid = np.linspace(np.log(1e-3), np.log(1e3), 100)
    best = np.argmin([loss(point) for point in grid])
    bounds = (grid[max(best - 1, 0)], grid[min(best + 1, 99)])
    return np.exp(optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-8}).x)


@pytest.mark.parametrize("miss", [1e-5, 0.01, 1, 100, 1e5])
@pytest.mark.parametrize(("components", "rows"), [(1, 40), (5, 1), (20, 40), (20, 300)])
def test_noise_factor_matches_a_dense_search(components, rows, miss):
    mixture, y = random_mixture(components, rows)
    mixture = mixture.scale_noise(miss)
    assert fit_noise_factor(mixture, y) == pytest.approx(best_factor_by_search(mixture, y), rel=1e-4)


@pytest.mark.parametrize("weight", [1e-1, 1e-4])
def test_noise_factor_takes_the_higher_of_two_hills(weight):
    signs = np.tile([1.0, -1.0], 20)
    mixture = GaussianMixture([weight, 1 - weight], [0.01 * signs, 5 * signs], np.ones((2, 40)))
    expected = 0.01 if weight / 0.01 > 1 / 5 else 5
    assert fit_noise_factor(mixture, np.zeros(40)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.filterwarnings("error")
def test_noise_factor_of_perfect_and_of_diverged_predictions():
    assert fit_noise_factor(GaussianMixture([1.0], [[2.0]], [[1.0]]), [2.0]) == 1e-3
    for mean, std in [(np.nan, 1.0), (np.inf, 1.0), (0.0, 0.0), (0.0, np.inf)]:
        mixture = GaussianMixture([0.5, 0.5], [[0.0], [mean]], [[1.0], [std]])
        assert np.isnan(fit_noise_factor(mixture, [1.0]))
