"""Copies of a row stay on one side, and rows that are equal by chance do not."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold

import benchmark
from benchmark.data.copies import Copies
from benchmark.errors import InputError
from benchmark.models.folds import Sample
from benchmark.reading.options import ReadOptions
from tests.reading import from_memory, load_file, remarks_of


def noise(rows=200, columns=3, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, columns + 1)), columns=[*"abcdefgh"[:columns], "y"])
    return frame.rename_axis("origin")


def repeated(frame, times):
    """Its index says which row each one copies."""
    return frame.loc[frame.index.repeat(times)].sample(frac=1, random_state=0)


def parts(split):
    return split.fit, split.validation, split.test


def crosses(origins, *sides):
    return any(np.isin(origins[a], origins[b]).any() for a, b in itertools.combinations(sides, 2))


def splits_of(frame, **options):
    return benchmark.splits(frame.reset_index(drop=True), target="y", **options)


def test_equal_rows_are_those_that_a_plain_comparison_finds():
    random = np.random.default_rng(0)
    values = random.choice([0.0, -0.0, 1, 2, 0.1, np.nan, -np.nan, 1e300, 1e-300], size=(5000, 5))
    targets = random.integers(3, size=5000)
    texts = [repr([*(row + 0).tolist(), y]) for row, y in zip(values, targets, strict=True)]
    np.testing.assert_array_equal(Copies.find(values, targets).equal, pd.factorize(np.array(texts))[0])
    images = (random.random((3000, 1, 3, 5)) < 0.2).astype(np.uint8)
    expected = pd.factorize(np.array([each.tobytes().hex() for each in images]))[0]
    np.testing.assert_array_equal(Copies.find(images, np.zeros(3000, int)).equal, expected)


def test_single_precision_hides_no_copy_and_makes_none_of_stamps_or_dates():
    x = np.random.default_rng(0).normal(size=(500, 2))
    assert Copies.find(np.r_[x, x.astype(np.float32)], np.zeros(1000)).count == 500
    seconds = 1.7e9 + np.arange(500.0)[:, None]
    assert Copies.find(seconds, np.zeros(500), ("number",)).count == 0
    assert Copies.find(seconds / 86_400, np.zeros(500), ("date",)).count == 0


TABLES = {
    "numbers": noise(),
    "one column": noise(columns=1),
    "whole numbers": (3 * noise()).round().assign(y=noise()["y"]),
    "classes": noise().assign(y=lambda rows: np.where(rows["y"] > 1, "rare", "usual")),
    "names": noise().assign(name=[f"row {i}" for i in range(200)]),
    "replicates": (noise()[["a"]].round(1)).assign(y=noise()["y"].round(3)),
    "two flags": (noise()[["a", "b"]] > 0).assign(y=noise()["y"]),
    "thirty rows": noise(30),
}


@pytest.mark.parametrize("times", [2, 3, 50, "some"])
@pytest.mark.parametrize("name", TABLES)
def test_copies_stay_in_one_part_and_in_one_fold(name, times):
    table = TABLES[name]
    table = repeated(table, 1 + np.arange(len(table)) % 4 if times == "some" else times)
    origins = table.index.to_numpy()
    for split in splits_of(table, splits=3):
        assert sorted(np.concatenate(parts(split))) == list(range(len(table)))
        assert not crosses(origins, *parts(split))
        assert len(split.test) / len(table) == pytest.approx(0.1, abs=0.03)
    sample = Sample.of(from_memory(table.drop(columns="y"), table["y"], test_share=0))
    assert sorted(origins[sample.rows]) == list(range(len(TABLES[name])))


def test_copied_classes_are_still_stratified():
    table = repeated(TABLES["classes"], 3)
    for split in splits_of(table, splits=5):
        shares = [np.mean(split.y[part] == "rare") for part in parts(split)]
        assert shares == pytest.approx([np.mean(split.y == "rare")] * 3, abs=0.07)


def test_copies_of_an_image_stay_in_one_part(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(100, 9, 9), dtype=np.uint8)
    origins = np.arange(200) % 100
    np.savez(tmp_path / "twice.npz", X=images[origins], y=origins % 3)
    for split in benchmark.splits(tmp_path / "twice.npz", splits=3):
        assert not crosses(origins, *parts(split))


def test_a_very_common_row_always_trains():
    table = repeated(noise(), [1000] + [1] * 199)
    common = np.flatnonzero(table.index == 0)
    for split in splits_of(table, splits=20):
        assert (np.isin(common, split.fit).all(), len(split.test)) == (True, 20)
    sample = Sample.of(from_memory(table.drop(columns="y"), table["y"], test_share=0))
    folds = sample.folds(5, [0])
    assert all(np.isin(common, sample.rows[train]).all() for train, _ in folds)
    assert sum(len(held) for _, held in folds) == 199


def honest_tables():
    random = np.random.default_rng(0)
    flags, levels = random.integers(2, size=(600, 5)), np.array([*itertools.product(range(3), repeat=3)] * 20)
    points, answers = np.tile(random.random((40, 2)), (15, 1)), random.integers(4, size=(3000, 4))
    products = pd.DataFrame({"product": pd.Categorical(np.arange(600) % 60)})
    return {
        "exclusive or": (flags[:, :2], flags[:, :2].sum(1) % 2),
        "parity of five": (flags, flags.sum(1) % 2),
        "counts on two flags": (flags[:, :2], random.poisson(20 * flags[:, 0] + 3)),
        "a factorial without noise": (levels, levels[:, 0] * levels[:, 1] - np.sqrt(levels[:, 2])),
        "replicates, rounded": (points, (2000 * points[:, 0] + random.normal(size=600)).round()),
        "a grid without noise": (answers[:, :3], answers[:, 0] * answers[:, 1] - np.sqrt(answers[:, 2])),
        "a price list": (products, np.sqrt(np.arange(600) % 60)),
        "a survey with a rare class": (answers, random.random(3000) < 0.02 * answers[:, 0]),
    }


@pytest.mark.parametrize("name", honest_tables())
def test_rows_that_are_equal_by_chance_are_split_as_any_others(name):
    data = from_memory(*honest_tables()[name])
    (split,) = data.splits
    assert data.copied(split).mean() > 0.7
    assert data.copies.count < 0.03 * len(data.targets)
    assert len(Sample.of(data).rows) > 0.97 * len(split.train)


@pytest.mark.parametrize("name", ["counts on two flags", "a survey with a rare class"])
def test_a_table_of_such_rows_can_itself_be_copied(name):
    X, y = honest_tables()[name]
    once, thrice = from_memory(X, y), from_memory(np.tile(X, (3, 1)), np.tile(y, 3))
    np.testing.assert_array_equal(
        *(np.sort(np.bincount(d.copies.sets)) * n for d, n in ((once, 3), (thrice, 1)))
    )


def test_groups_that_share_copies_count_as_one():
    table = noise().assign(patient=np.arange(200) // 5)
    table = pd.concat([table, table.assign(patient=table["patient"] + 40)])
    data = load_file(table.reset_index(drop=True), target="y", group="patient")
    origins, sample = table.index.to_numpy() // 5, Sample.of(data)
    assert not any(crosses(origins, *parts(split)) for split in data.splits)
    assert not any(crosses(origins[sample.rows], *fold) for fold in sample.folds(5, [0]))
    assert "which leaves 40" in remarks_of(data)[-1]


def test_a_row_that_every_group_has_joins_none():
    table = noise(400).assign(patient=np.arange(400) // 20)
    table.loc[::20, ["a", "b", "c", "y"]] = 0
    assert all(len(split.test) == 40 for split in splits_of(table, group="patient", splits=5))


def test_a_later_copy_has_the_time_of_its_original():
    table = noise().assign(loaded=np.arange(200))
    table = pd.concat([table, table[::3].assign(loaded=250)])
    for split in splits_of(
        table, time="loaded", read_options=ReadOptions(types={"loaded": "ignore"}), splits=3
    ):
        assert not crosses(table.index.to_numpy(), *parts(split))
        assert table.index[split.train].max() < table.index[split.test].min()


def three_ways(table, pairs):
    """The options that give the first of these splits."""
    train, test = pairs[0]
    table, marks = table.reset_index(drop=True), np.where(np.isin(range(len(table)), test), "test", "train")
    return [
        (table, {"splits": pairs[:1]}),
        (table.assign(part=marks), {"folds": "part"}),
        (table.iloc[train], {"test": table.iloc[test]}),
    ]


@pytest.mark.parametrize("times", [2, 3, 20])
def test_folds_lists_and_a_test_file_refuse_the_same_copies(times):
    table = repeated(noise(), times)
    for rows, options in three_ways(table, list(KFold(5).split(table))):
        with pytest.raises(InputError, match="overlaps the training data"):
            splits_of(rows, **options)
    apart = list(GroupKFold(5).split(table, groups=table.index))
    for rows, options in three_ways(table, apart):
        (split,) = splits_of(rows, **options)
        assert not crosses(split.y, *parts(split))


def test_a_few_copies_and_rows_that_are_equal_by_chance_are_let_through_in_all_three():
    X, y = honest_tables()["a survey with a rare class"]
    for table in (
        repeated(noise(), 1 + (np.arange(200) < 30)),
        pd.DataFrame(X, columns=list("abcd")).assign(y=y),
    ):
        pairs = list(KFold(5).split(table))
        for rows, options in three_ways(table, pairs):
            assert len(splits_of(rows, **options)[0].test) == len(pairs[0][1])
    table = repeated(noise(), 1 + (np.arange(200) == 0)).sort_index().assign(fold=np.arange(201) % 5)
    data = load_file(table.reset_index(drop=True), target="y", folds="fold")
    assert "2 of the 201 test rows copy a training row" in remarks_of(data)[-1]


def test_splits_with_copies_together_have_another_identity():
    table = noise()
    assert load_file(table, target="y").splitting == "random 0.1 0"
    assert load_file(repeated(table, 2), target="y").splitting == "random 0.1 0, copies together"


def test_a_tables_only_pair_may_cross_a_single_split():
    table = pd.concat([noise(), noise()[:1]])
    for rows, options in three_ways(table, [(np.arange(160), np.arange(160, 201))]):
        assert len(splits_of(rows, **options)[0].test) == 41


def test_one_pair_does_not_forbid_leaving_out_one_row_at_a_time():
    table = repeated(noise(30), 1 + (np.arange(30) == 0))
    assert len(splits_of(table, splits=list(KFold(31).split(table)))) == 31


def test_any_small_table_of_repeats_is_split_and_folded_whole():
    random = np.random.default_rng(0)
    for _ in range(300):
        distinct, levels = random.integers(2, 30), random.choice([2, 5, 1000])
        rows = np.arange(distinct).repeat(random.geometric(random.choice([0.9, 0.3, 0.03]), distinct))
        X, y = random.integers(levels, size=(distinct, 2))[rows], random.integers(levels, size=distinct)[rows]
        groups = random.permutation(len(rows)) % 7 if random.random() < 0.3 else None
        data = from_memory(X, y, test_share=0, groups=groups)
        assert sorted(data.splits[0].train) == list(range(len(rows)))
        sample = Sample.of(data)
        folds = sample.folds(5, [0])
        assert len(folds) >= 2
        assert all(sorted([*train, *held]) == list(range(len(sample.rows))) for train, held in folds)
