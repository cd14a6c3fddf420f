import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.store.folder import RunFolder, folder_name
from benchmark.store.scores import Score


def test_a_failure_replaces_no_success(tmp_path):
    folder = RunFolder(tmp_path)
    folder.add_scores(
        [Score("NA", 0, "m", "ok", {"ll": 0.1 + 0.2}), Score("NA", 1, "m", "failed", reason="first")]
    )
    folder.add_scores([Score("NA", split, "m", "failed", reason="=second") for split in (0, 1)])
    scores = folder.scores()
    assert scores[["dataset", "status", "reason"]].to_numpy().tolist() == [
        ["NA", "ok", ""],
        ["NA", "failed", "=second"],
    ]
    assert scores["ll"][0] == 0.1 + 0.2


@settings(derandomize=True, max_examples=200)
@given(st.text("./%2E\\ é", min_size=1), st.text("./%2E\\ é", min_size=1))
def test_folder_names_stay_inside_and_apart(first, second):
    assert not set(folder_name(first)) & set("./\\")
    assert (folder_name(first) == folder_name(second)) == (first == second)


@pytest.mark.parametrize("letters", ["a b", "é", "表"])
def test_the_longest_names_fit_the_file_system_and_stay_apart(tmp_path, letters):
    for ending in "12":
        (tmp_path / folder_name(letters * 150 + ending, "-seed10")).mkdir()
    assert len(list(tmp_path.glob("*-seed10"))) == 2
    assert folder_name("a" * 255) == "a" * 255  # as in the folders of earlier releases


def test_a_last_row_that_is_cut_anywhere_is_a_cell_to_make_again(tmp_path):
    folder, path = RunFolder(tmp_path), tmp_path / "scores.csv"
    folder.add_scores([Score("é", n, "m", "ok", {"ll": 0.125}, config='{"a": 1, "b": 2}') for n in (0, 1)])
    whole = path.read_bytes()
    for end in range(whole.rindex("\né".encode()) + 1, whole.rindex(b","), 3):
        path.write_bytes(whole[:end])
        assert folder.scores()["split"].tolist() == [0]
    path.write_bytes(whole.rstrip())  # as some editors save it
    assert folder.scores()["ll"].tolist() == [0.125, 0.125]
