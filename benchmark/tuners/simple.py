"""The tuners that have no model of their scores."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ConfigSpace.util import deactivate_inactive_hyperparameters

from benchmark.presets import Bracket, Sizes
from benchmark.protocol import Protocol, derive_seed
from benchmark.training.recipes import nearest, plain_values
from benchmark.training.train import Trial, TrialId
from benchmark.tuners.search import BuiltIn, Halving


def _at_top_budget(sizes: Sizes, trials: int) -> Sizes:
    return replace(sizes, budgets=sizes.budgets[-1:], brackets=(Bracket((trials,)),))


class RandomSearch(BuiltIn):
    """Trains configurations to the top budget until the steps are spent. They are BOHB's first picks."""

    @staticmethod
    def planned(sizes: Sizes, protocol: Protocol) -> Sizes:
        trials = math.ceil(sizes.search_steps / sizes.budgets[-1])
        return replace(_at_top_budget(sizes, trials), total=sizes.search_steps)

    def start(self) -> None:
        self._left = [(0, 0, number) for number in range(math.ceil(self.steps / self.budgets[-1]))]

    def ask(self) -> list[Trial]:
        trials, self._left = self._left, []
        return list(map(self._pick, trials))

    def _pick(self, trial: TrialId) -> Trial:
        if known := self.known.get(trial):
            return replace(known, budget=self.budgets[-1])
        self.space.seed(derive_seed(self.seed, "space", *trial))
        config = deactivate_inactive_hyperparameters(dict(self.space.sample_configuration()), self.space)
        return Trial(plain_values(config), self.budgets[-1], trial)


class Defaults(BuiltIn):
    """Makes no search. Its one trial finds how long to train, and how large the noise is."""

    searches = False

    @staticmethod
    def planned(sizes: Sizes, protocol: Protocol) -> Sizes:
        return _at_top_budget(sizes, 1)

    def start(self) -> None:
        config = self.space.get_default_configuration() if self.settled is None else self.settled
        self._wave = [Trial(plain_values(config), self.budgets[-1])]

    def ask(self) -> list[Trial]:
        wave, self._wave = self._wave, []
        return wave


class FromStarts(Halving):
    """The short search of `fit`, from settings that are known to do well and a few random ones."""

    @staticmethod
    def planned(sizes: Sizes, protocol: Protocol) -> Sizes:
        started = sum(each.counts[0] for each in sizes.brackets)
        count = math.ceil(protocol.cross_fitting.trials_share * started)
        promoted = tuple(math.ceil(count / 3**rung) for rung in range(1, len(sizes.budgets)))
        return replace(sizes, brackets=(Bracket((count,), promoted),))

    def start(self) -> None:
        super().start()
        usual = plain_values(self.space.get_default_configuration())
        starts = [self._within(usual, dict(each)) for each in self.protocol.cross_fitting.starts]
        count = self.sizes.brackets[0].counts[0] if self.space else 0
        drawn = [plain_values(self.space.sample_configuration()) for _ in range(count)]
        self._configs = list({str(sorted(each.items())): each for each in (*starts, usual, *drawn)}.values())

    def ask(self) -> list[Any]:
        """It asks in plain pairs, so that the search checks its settings and names its trials."""
        return list(map(tuple, super().ask()))

    def pick(self, name: TrialId, budget: int) -> Trial | None:
        _, rung, place = name
        return Trial(self._configs[place], budget) if rung == 0 and place < len(self._configs) else None

    def promote(self, scored: Sequence[tuple[Trial, float | None]], count: int) -> list[Trial]:
        return super().promote([each for each in scored if each[1] is not None], count)

    def _within(self, usual: dict[str, object], start: dict[str, float]) -> dict[str, object]:
        """As much of it as this method's space has. A space with conditions or forbidden values keeps to its own."""
        if self.space.conditions or self.space.forbidden_clauses:
            return usual
        wanted = start | {"prior_depth": start["depth"]}
        own = {name: nearest(self.space[name], wanted[name]) for name in wanted if name in self.space}
        return usual | plain_values(own)
