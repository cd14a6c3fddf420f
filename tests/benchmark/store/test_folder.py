from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.store.folder import RunFolder
from benchmark.store.names import folder_name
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
