"""A few mistyped targets count as ordinary ones, and real large ones stay."""

import numpy as np
import pytest

from tests.reading import fit_encoder, from_memory, remarks_of


def learnt(inputs, targets):
    """Give the targets that a network is trained on, in their own units."""
    encoder = fit_encoder(from_memory(inputs, targets, task="regression"), np.arange(len(targets)))
    return encoder.targets(targets).astype(float) * encoder.target_scale + encoder.target_mean


DRAWS = {
    "far from zero": lambda random, rows: random.normal(50, 5.7, rows),
    "of both signs": lambda random, rows: random.choice([-1, 1], rows) * random.uniform(0.3, 6, rows),
    "skewed": lambda random, rows: random.gamma(3, 2, rows),
    "grades": lambda random, rows: random.integers(1, 6, rows).astype(float),
}


@pytest.mark.parametrize(("rows", "mistyped"), [(800, 5), (800, 15), (200, 5), (20_000, 100)])
@pytest.mark.parametrize("name", DRAWS)
def test_mistyped_targets_count_as_the_most_extreme_others(name, rows, mistyped):
    random = np.random.default_rng(0)
    inputs, targets = random.normal(size=(rows, 4)), DRAWS[name](random, rows)
    targets[:mistyped] *= 1000
    expected = np.clip(targets, targets[mistyped:].min(), targets[mistyped:].max())
    np.testing.assert_allclose(learnt(inputs, targets), expected, atol=1e-4)
    assert (
        f"as in {mistyped - 1} more cells" in remarks_of(from_memory(inputs, targets, task="regression"))[-1]
    )


def test_targets_that_are_typed_too_small_or_are_copied_are_found_too():
    random = np.random.default_rng(0)
    inputs, targets = random.normal(size=(800, 4)), random.normal(1000, 3, 800)
    targets[:5] /= 1000
    assert learnt(inputs, targets).min() == pytest.approx(targets[5:].min())
    assert learnt(np.tile(inputs, (3, 1)), np.tile(targets, 3)).min() == pytest.approx(targets[5:].min())


@pytest.mark.parametrize("seed", range(10))
def test_a_long_tail_is_learnt_as_it_is(seed):
    random = np.random.default_rng(seed)
    inputs, claims = random.normal(size=(2000, 4)), random.lognormal(5, 1.5, 2000)
    for targets in (
        claims,
        claims * (random.random(2000) < 0.1),
        random.pareto(2, 2000),
        random.standard_t(3, 2000),
    ):
        np.testing.assert_allclose(learnt(inputs, targets), targets, atol=1e-5 * np.ptp(targets))


@pytest.mark.parametrize("where", ["a flag", "the middle of a column", "a corner of two"])
def test_far_targets_that_the_inputs_explain_are_learnt(where):
    random = np.random.default_rng(0)
    inputs, targets = random.random((1000, 10)), random.normal(10, 1, 1000)
    inputs[:, 0] = np.arange(1000) < 5
    far = {
        "a flag": inputs[:, 0] == 1,
        "the middle of a column": abs(inputs[:, 1] - 0.5) < 0.004,
        "a corner of two": inputs[:, 1:3].min(axis=1) > 0.89,
    }[where]
    targets[far] *= 1000
    assert 5 <= far.sum() <= 18
    np.testing.assert_allclose(learnt(inputs, targets), targets, atol=0.01)


def test_a_real_cluster_outlasts_mistakes_beside_it():
    random = np.random.default_rng(0)
    inputs, targets = random.random((1000, 4)), random.normal(10, 1, 1000)
    inputs[:, 0] = np.arange(1000) < 10
    targets[:10] += 40
    targets[10:15] *= 1000
    np.testing.assert_allclose(learnt(inputs, targets), targets.clip(max=targets[:10].max()), atol=1e-4)
