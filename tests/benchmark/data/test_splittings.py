import itertools

import numpy as np
import pytest

from benchmark.data.dataset import Schema
from benchmark.data.splittings import (
    AtRandom,
    ByGroup,
    ByTime,
    Splitting,
    split_dataset,
    validating_on_last,
)
from benchmark.errors import InputError
from benchmark.protocol import PROTOCOL


def first(count, splitting, rows, classes=None):
    return list(itertools.islice(splitting.splits(np.zeros((rows, 1)), classes, 15), count))


def random_split(rows, seed, index, test_share, classes=None):
    return first(index + 1, AtRandom(seed, test_share), rows, classes)[index]


def group_split(groups, seed, index, test_share, classes=None):
    return first(index + 1, ByGroup(groups, seed, test_share), len(groups), classes)[index]


def time_splits(times, count, test_share):
    return first(count, ByTime(times, test_share), len(times))


def test_a_splitting_that_tests_on_a_training_row_is_refused():
    class Leaky(Splitting):
        identity = "leaky"

        def splits(self, inputs, classes, percent):
            yield validating_on_last(np.arange(9), np.arange(8, 10), percent)

    with pytest.raises(ValueError, match="'leaky' puts a row of t in a split twice"):
        split_dataset("t", Schema.numeric(1), np.zeros((10, 1)), np.zeros(10), (), Leaky(), 1, PROTOCOL)


def parts(split):
    return split.fit, split.validation, split.test


@pytest.mark.parametrize("test_share", [0, 0.1, 0.9])
@pytest.mark.parametrize("stratified", [False, True])
def test_every_row_is_in_one_part_and_none_is_empty(test_share, stratified):
    for rows in range(2, 40):
        split = random_split(rows, 0, 0, test_share, np.arange(rows) % 3 if stratified else None)
        assert sorted(np.concatenate(parts(split))) == list(range(rows))
        assert [len(part) > 0 for part in parts(split)] == [True, True, test_share > 0 and rows > 2]


def test_seed_and_index_decide_a_split():
    tests = [tuple(random_split(100, *settings, 0.1).test) for settings in ((0, 0), (0, 0), (0, 1), (1, 0))]
    assert tests[0] == tests[1] and len(set(tests)) == 3


def test_stratified_parts_keep_the_shares_and_fit_sees_every_class():
    classes = np.repeat([0, 1, 2, 3], [800, 150, 48, 2])
    for index in range(20):
        split = random_split(1000, 0, index, 0.1, classes)
        assert [len(part) for part in parts(split)] == [765, 135, 100]
        assert set(classes[split.fit]) == {0, 1, 2, 3}
        for part in parts(split):
            expected = np.bincount(classes) * len(part) / 1000
            assert np.abs(np.bincount(classes[part], minlength=4) - expected).max() <= 2.5


@pytest.mark.parametrize("sizes", [[1, 1, 98], [5] * 60, list(range(1, 30))])
@pytest.mark.parametrize("stratified", [False, True])
def test_no_group_crosses_parts(sizes, stratified):
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    for index in range(5):
        split = group_split(groups, 0, index, 0.1, groups % 2 if stratified else None)
        counts = [len(set(groups[part])) for part in parts(split)]
        assert min(counts) > 0 and sum(counts) == len(sizes)
        assert sorted(np.concatenate(parts(split))) == list(range(len(groups)))
        assert len(sizes) != 60 or counts == [46, 8, 6]


def test_time_runs_forward_through_the_parts_and_origins_roll_back():
    times = np.random.default_rng(0).integers(0, 200, 1000)
    splits = time_splits(times, 5, 0.1)
    assert len(splits) == 5 and times[splits[0].test].max() == times.max()
    for split in splits:
        fit, validation, test = (times[part] for part in parts(split))
        assert fit.max() < validation.min() and validation.max() < test.min()
    tested = np.concatenate([split.test for split in splits])
    assert len(set(tested)) == len(tested)
    assert np.array_equal(time_splits(times, 2, 0.1)[1].test, splits[1].test)


def test_too_few_groups_or_times():
    with pytest.raises(InputError, match="only 2 groups"):
        group_split(np.arange(30) % 2, 0, 0, 0.1)
    with pytest.raises(InputError, match="only 2 different times"):
        time_splits(np.arange(30) % 2, 1, 0.1)
    assert len(time_splits(np.arange(40) % 4, 20, 0.1)) == 2
