from dataclasses import replace

import pytest

import benchmark
from benchmark.errors import InputError
from benchmark.presets import Bracket
from benchmark.protocol import PROTOCOL
from benchmark.reading.preset_file import resolve_preset
from tests.support import build, problem


def preset(folder, text, name="own.toml", encoding="utf-8"):
    (folder / name).write_text(text, encoding=encoding)
    return resolve_preset(folder / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_changes_what_it_names_and_no_more(tmp_path, encoding):
    found = preset(tmp_path, 'base = "standard"\r\nwidth = 48\ndepth = 40\nsplits = 7\n', encoding=encoding)
    assert (found.name, found.splits) == ("standard with width 48, depth 40", 7)
    assert found.huge == replace(PROTOCOL.preset("standard").huge, width=48, max_depth=40, truncation=40)
    assert resolve_preset(found.name) == replace(found, splits=20)


def test_it_sets_the_batch_size_and_an_epoch_follows_it(tmp_path):
    found = preset(tmp_path, 'base = "paper"\nbatch_size = 50\nbudgets = [1, 2]')
    sizes = found.sizes((1000, 1, 28, 28), 850)
    assert (sizes.batch_size, sizes.budgets, found.small.batch_size) == (50, (17, 34), 50)
    assert resolve_preset(found.name) == found


@pytest.mark.parametrize("base", ["smoke", "quick", "standard", "paper"])
def test_on_images_all_methods_have_one_limit_of_depth(tmp_path, base):
    for found in (resolve_preset(base), preset(tmp_path, f"base = '{base}'\ndepth = 5")):
        task = replace(
            problem(2, (1, 8, 8), max_depth=found.images.max_depth), truncation=found.images.truncation
        )
        assert build("bpd", task).problem.max_depth == build("dropout", task).problem.max_depth


@pytest.mark.parametrize(
    ("text", "bracket"),
    [
        ("trials = 27", PROTOCOL.preset("quick").small.brackets[0]),
        ("trials = 40", Bracket((18, 9, 9, 4), (13, 4))),
        ("trials = [6, 6, 1]", Bracket((4, 2), (6, 1))),
        ("budgets = [100]", Bracket((18, 9))),
        ("trials = 1", Bracket((1,), (1, 1))),
    ],
)
def test_trials_become_a_bracket(tmp_path, text, bracket):
    found = preset(tmp_path, text)
    assert found.small.brackets == (bracket,)
    assert resolve_preset(found.name) == found


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("widht = 3", "unknown field `widht`"),
        ("width = 0", ">= 2"),
        ("batch_size = 1", ">= 2"),
        ("width = '64'", "Expected `int"),
        ("budgets = [30, 30]", "must rise"),
        ("trials = [3, 9, 1]", "none may rise"),
        ("base = 'fast'", "Unknown preset 'fast'"),
        ("width: 3", "line 1"),
        ("", "it is empty"),
        ("width = 16384\ndepth = 1000", "width x width x depth may be at most 100,000,000"),
        ("batch_size = 16384\ndepth = 1000", "batch_size x width x depth may be at most"),
        ("trials = 1000000000", "<= 10000 - at `..trials`"),
        ("trials = [1000000000, 3, 1]", "<= 10000 - at `..trials"),
        ("splits = 1000000000", "<= 1000 - at `..splits`"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        preset(tmp_path, text)


def test_a_run_follows_it_and_merges_only_with_its_like(tmp_path, no_report):
    text = "base = 'smoke'\nbudgets = [10, 20]\ntrials = 3\n"
    for name, more in (("a", ""), ("b", "splits = 2"), ("c", "width = 8")):
        preset(tmp_path, text + more, f"{name}.toml")
    run = {"dataset": "diabetes", "workers": 1, "out": tmp_path / "run", "verbose": False}
    (row,) = benchmark.run("dun", preset=tmp_path / "a.toml", **run).itertuples()
    assert (row.trials, row.steps - row.final_steps) == (4, 40)
    assert len(benchmark.run("dun", preset=tmp_path / "b.toml", **run)) == 2
    for other in (tmp_path / "c.toml", "smoke"):
        with pytest.raises(InputError, match="has preset smoke with budgets 10/20, trials 3, not"):
            benchmark.run("dun", preset=other, **run)
