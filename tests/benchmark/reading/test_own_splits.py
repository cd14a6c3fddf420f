"""Folds, a file of test rows, and lists of positions."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.model_selection import KFold

import benchmark
from benchmark.errors import InputError
from tests.reading import load_file, remarks_of


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=140).round(4), "kind": random.choice(list("xyz"), 140)})
    return frame.assign(y=(frame["a"] + random.normal(size=140)).round(4), fold=np.arange(140) % 7)


def test_every_fold_is_tested_and_is_no_input(table):
    splits = benchmark.splits(table, target="y", folds="fold")
    assert [each.test.tolist() for each in splits] == [list(range(i, 140, 7)) for i in range(7)]
    assert splits[0].x.shape == (140, 2)
    assert sorted([*splits[3].train, *splits[3].test]) == list(range(140))
    assert len(benchmark.splits(table, target="y", folds="fold", splits=2)) == 2
    assert (
        splits[0].validation.tolist()
        == benchmark.splits(table, target="y", folds="fold", seed=5)[0].validation.tolist()
    )


@pytest.mark.parametrize(
    ("labels", "tested"),
    [(["Train", "valid", "TEST ", "train"], [2]), ([-1, 10, 2, -1], [2, 1]), (["b", "a", "b", "a"], [1, 0])],
)
def test_folds_are_named_as_people_name_them(table, labels, tested):
    splits = benchmark.splits(table.assign(fold=labels * 35), target="y", folds="fold")
    assert [each.test[0] for each in splits] == tested


def test_a_flag_gives_one_split_if_its_name_says_which_way(table):
    late = np.arange(140) >= 100
    for name, flags in (("is_test", late), ("Train set", 1 - late)):
        (split,) = benchmark.splits(table.assign(**{name: flags}), target="y", folds=name)
        assert split.test.tolist() == list(range(100, 140))
    for flags in (late, late + 1, np.where(late, "te", "tr")):
        with pytest.raises(InputError, match="call them train and test"):
            benchmark.splits(table.assign(fold=flags), target="y", folds="fold")


def test_a_test_file_shares_no_group_and_no_row_in_single_precision(table):
    assert benchmark.splits(
        table[table["fold"] < 5], target="y", group="fold", test=table[table["fold"] >= 5]
    )
    with pytest.raises(InputError, match="7 groups of the training rows"):
        benchmark.splits(table[:100], target="y", group="fold", test=table[100:])
    with pytest.raises(InputError, match="overlaps"):
        benchmark.splits(table, target="y", test=table[:9].astype({"a": "float32", "y": "float32"}))


def test_an_empty_first_row_cannot_shift_the_lists(table, tmp_path):
    table.reindex(range(-1, 140)).to_csv(tmp_path / "f.csv", index=False)
    with pytest.raises(InputError, match="drop those rows first"):
        benchmark.splits(tmp_path / "f.csv", target="y", splits=[(range(1, 100), range(100, 139))])


def test_a_column_of_folds_is_no_input_in_silence(table):
    assert any("'fold' is an input" in remark for remark in remarks_of(load_file(table, target="y")))


def test_folds_keep_groups_apart_and_validate_by_them(table):
    table["patient"] = np.arange(140) % 35
    for split in benchmark.splits(table, target="y", folds="fold", group="patient"):
        assert not set(split.fit % 35) & set(split.validation % 35)
    with pytest.raises(InputError, match="a group has both training and test rows"):
        benchmark.splits(table.assign(patient=np.arange(140) // 4), target="y", folds="fold", group="patient")


def test_lists_give_their_rows_and_another_identity(table, tmp_path, no_report):
    pairs = list(KFold(7).split(table))
    for source in ({"dataset": table, "target": "y"}, {"dataset": "diabetes"}):
        splits = benchmark.splits(**source, splits=iter(pairs))
        assert [(sorted(s.train), s.test.tolist()) for s in splits] == [
            (a.tolist(), b.tolist()) for a, b in pairs
        ]
    run = {
        "dataset": table,
        "target": "y",
        "preset": "smoke",
        "workers": 1,
        "out": tmp_path,
        "verbose": False,
    }
    assert len(benchmark.run("dun", splits=pairs[:2], **run)) == 2
    with pytest.raises(InputError, match="other data, target or splitting"):
        benchmark.run("dun", splits=pairs[1:3], **run)


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        ([(range(100), range(99, 140))], "share 1 row, such as row 99"),
        ([(range(100), [140])], "names row 140"),
        ([(range(100), [-1])], "names row -1"),
        ([(range(100), [101, 101])], "row 101 twice"),
        ([(range(100), [100.5])], "whole numbers"),
        ([(range(100), [])], "0 test rows"),
        ((range(100), range(100, 140)), "no pair"),
        ([], "empty"),
    ],
)
def test_bad_lists_are_refused(table, pairs, words):
    with pytest.raises(InputError, match=words):
        benchmark.splits(table, target="y", splits=pairs)


def test_lists_are_refused_where_dropped_rows_would_shift_them(table):
    table.loc[3, "y"] = None
    with pytest.raises(InputError, match="drop those rows first"):
        benchmark.splits(table, target="y", splits=[(range(100), range(100, 139))])


@pytest.mark.parametrize("target", ["y", "kind", "fold"])
def test_a_test_file_is_read_in_its_own_spelling(table, target, tmp_path):
    table[:100].to_csv(tmp_path / "train.csv", index=False)
    table[100:].iloc[:, ::-1].to_csv(
        tmp_path / "test.csv", index=False, sep=";", decimal=",", encoding="utf-16"
    )
    (split,) = benchmark.splits(tmp_path / "train.csv", target=target, test=tmp_path / "test.csv")
    (whole,) = benchmark.splits(table, target=target, splits=1)
    assert split.test.tolist() == list(range(100, 140))
    np.testing.assert_array_equal(split.x, whole.x)
    np.testing.assert_array_equal(split.y, whole.y)


def test_training_rows_among_the_test_rows_are_refused_unless_rows_repeat_anyway(table):
    with pytest.raises(InputError, match="2 of its 42 rows are also training rows"):
        benchmark.splits(table[:100], target="y", test=table[98:])
    coarse = table.round(0).drop(columns="fold").assign(y=lambda rows: rows["y"] + 0.5)
    assert len(benchmark.splits(coarse[:100], target="y", test=coarse[100:])[0].test) == 40
    with pytest.raises(InputError, match="overlaps"):
        benchmark.splits(coarse, target="y", test=coarse)


def test_a_test_file_needs_the_target_and_known_classes(table):
    with pytest.raises(InputError, match="no column 'y'"):
        benchmark.splits(table[:100], target="y", test=table[100:].drop(columns="y"))
    with pytest.raises(InputError, match="a class that no training row has"):
        benchmark.splits(table[:100], target="kind", test=table[100:].assign(kind="w"))


def test_arrays_and_folders_of_images_have_test_files_too(tmp_path):
    random = np.random.default_rng(0)
    for part, count in (("train", 40), ("test", 6)):
        images, labels = random.integers(256, size=(count, 8, 8), dtype=np.uint8), np.arange(count) % 2 + 3
        np.savez(tmp_path / f"{part}.npz", X=images, y=labels)
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            (tmp_path / part / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(tmp_path / part / str(label) / f"{number}.png")
    for suffix in ("", ".npz"):
        (split,) = benchmark.splits(tmp_path / f"train{suffix}", test=tmp_path / f"test{suffix}")
        found = {
            row.tobytes(): label for row, label in zip(split.x[split.test], split.y[split.test], strict=True)
        }
        assert found == {image.tobytes(): str(label) for image, label in zip(images, labels, strict=True)}
