import numpy as np
import pytest

import benchmark
from benchmark.execution.workers import Workers
from benchmark.options import RunOptions
from benchmark.runs import run
from benchmark.runs.estimate import Estimate
from benchmark.runs.plan import grouped, make_plans
from benchmark.store.folder import RunFolder
from benchmark.store.journal import SearchFiles
from tests.support import assert_same, outcome

RUN = {"dataset": "diabetes", "preset": "smoke", "splits": 2, "workers": 1, "verbose": False}


def test_a_cell_made_whole_is_the_cell_made_trial_by_trial(tmp_path, monkeypatch, no_report):
    saved, save = [], SearchFiles.save

    def noting(files, *arguments):
        saved.extend(part for part in files.checkpoints.parts if part == "checkpoints")
        save(files, *arguments)

    monkeypatch.setattr(SearchFiles, "save", noting)
    for name, chosen in (("whole", set), ("apart", lambda estimates: set())):
        monkeypatch.setattr(run, "made_whole", lambda estimates, workers, chosen=chosen: chosen(estimates))
        benchmark.run(["bpd", "ensemble"], out=tmp_path / name, **RUN)
        assert bool(saved) == (name == "apart")
    assert_same(tmp_path / "whole", outcome(tmp_path / "apart"))
    whole, apart = (
        RunFolder(tmp_path / name).prediction("diabetes", "bpd", 1)[0] for name in ("whole", "apart")
    )
    np.testing.assert_equal(whole.arrays(), apart.arrays())


@pytest.mark.parametrize(
    ("groups", "seconds_a_cell", "compiled", "workers", "timeout", "whole"),
    [
        (1, 5, True, 1, None, True),
        (1, 5, True, 2, None, False),  # one worker would make the fifth cell alone
        (4, 5, True, 2, None, True),
        (4, 2, True, 200, None, True),  # the driver would be slower than one cell
        (4, 90, True, 1, None, False),
        (4, 5, False, 1, None, False),
        (4, 5, True, 1, 60, False),
    ],
)
def test_only_short_cells_are_made_whole(groups, seconds_a_cell, compiled, workers, timeout, whole):
    (plan,) = make_plans(RunOptions("bpd", dataset="diabetes", splits=5 * groups))
    estimates = dict.fromkeys(grouped(plan.cells()), Estimate(5 * seconds_a_cell, 1, compiled))
    assert len(run.made_whole(estimates, Workers(workers, "cpu", "", None, timeout))) == groups * whole


def test_scores_that_wait_to_be_written_outlive_an_interrupt(tmp_path, monkeypatch, no_report):
    def stopping(self, score, *rest):
        if score.method == "ibp":
            assert set(self.scores()["method"]) == {"dun"}
            raise KeyboardInterrupt

    monkeypatch.setattr(run, "_WRITING_SHARE", 1e-9)
    monkeypatch.setattr(RunFolder, "add_prediction", stopping)
    with pytest.raises(KeyboardInterrupt):
        benchmark.run(["dun", "sdepth", "ibp"], out=tmp_path, **RUN)
    assert set(RunFolder(tmp_path).scores()["method"]) == {"dun", "sdepth"}
