"""Tests a tuner on made-up scores, with no training."""

import contextlib
import copy
import math
from collections.abc import Iterator

from benchmark.checks.method import Finding
from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import run_here
from benchmark.execution.scheduler import Job
from benchmark.protocol import PROTOCOL, derive_seed
from benchmark.training.recipes import Recipe, style_of
from benchmark.training.train import Trial
from benchmark.tuners.search import Search, Tuner, unchecked_tuner


def is_tuner(given: object) -> bool:
    """If not, it may be a method."""
    with contextlib.suppress(InputError):
        candidate = unchecked_tuner(given)
        return bool(candidate and not style_of(candidate.cls) and {"ask", "tell"} & set(dir(candidate.cls)))
    return False


def check_tuner(tuner: Tuner) -> Iterator[Finding]:
    """It stops at the first breach, since the later clauses rest on the earlier."""

    def repeats() -> None:
        if _asked(tuner, "bpd", 0) != _asked(tuner, "bpd", 0):
            raise InputError(
                "Two searches differ, so a run could not resume. Draw all that is random from `seed`."
            )

    clauses = {
        "asks for trials within the space and the budgets": lambda: _asked(tuner, "bpd", 0),
        "asks for the same again, given the same seed and scores": repeats,
        "searches another method's space": lambda: _asked(tuner, "gp", 0),
        "goes on when some trials fail": lambda: _asked(tuner, "bpd", 0.3),
        "goes on when all trials fail": lambda: _asked(tuner, "bpd", 1),
    }
    for clause, attempt in clauses.items():
        try:
            attempt()
        except (InputError, MethodError) as error:
            yield Finding(clause, str(error))
            return
        yield Finding(clause, None)


def _asked(tuner: Tuner, method: str, failing: float) -> list[Trial]:
    sizes = tuner.sizes(PROTOCOL.preset("quick").small, PROTOCOL)
    space = copy.deepcopy(Recipe(method).space("regression", sizes.max_depth, PROTOCOL, embeds=True))

    def score(trial: Trial) -> float:
        luck = derive_seed(str(trial.config)) / 2**32
        return math.nan if luck < failing else luck - 100 / trial.budget

    def evaluate(wave: list[Trial]) -> Job[list[float]]:
        asked.extend(wave)
        yield []  # it has no task to wait for
        return list(map(score, wave))

    asked: list[Trial] = []
    run_here(tuner.search(Search(space, sizes, 0, PROTOCOL), evaluate))
    return asked
