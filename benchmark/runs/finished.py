"""Sees without torch that a run has nothing left to do, so that repeating its command answers at once."""

import itertools

import pandas as pd

from benchmark.options import RunOptions
from benchmark.runs.datasets import plan_data
from benchmark.store.folder import RunFolder
from benchmark.store.scores import KEY
from benchmark.tuners import TUNERS


def finished_scores(options: RunOptions, folder: RunFolder) -> pd.DataFrame | None:
    """Give the scores that are asked for, if all are there. None leaves the question to a whole plan.

    That is so for a user's code, which has to be run before it is known, and for a dry run, which prints its plan.
    """
    built_in_tuners = set(options.tuners) <= set(TUNERS) and not options.settings_from
    if options.dry_run or not (built_in_tuners and (folder.path / "scores.csv").exists()):
        return None
    stored, scores = folder.manifest(), folder.scores().query("status == 'ok'")
    methods = options.methods
    built_in = {name for name, record in stored.methods.items() if record.fingerprint == "built-in"}
    if not methods or set(methods) - (built_in & set(scores["method"])):
        return None
    seed, tuner = options.seeds[0], str(options.tuners[0])
    plan = plan_data(options, seed)
    if stored.conflicts(plan.data_manifest(seed, bool(options.bf16), tuner)):
        return None
    cells = [(data.name, split) for data in plan.datasets for split in range(plan.split_count(data))]
    wanted = itertools.product(options.seeds, options.tuners, cells, methods)
    keys = pd.DataFrame([(*cell, method, seed, tuner) for seed, tuner, cell, method in wanted], columns=KEY)
    found = keys.merge(scores.drop_duplicates(KEY), on=KEY)
    return found if len(found) == len(keys) else None
