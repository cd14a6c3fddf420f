"""The tuners that learn nothing from their scores."""

import math
from dataclasses import replace

from ConfigSpace.util import deactivate_inactive_hyperparameters

from benchmark.presets import Sizes
from benchmark.protocol import Protocol
from benchmark.seeds import derive_seed
from benchmark.training.recipes import plain_values
from benchmark.tuners.search import BuiltIn, Proposal, TrialId, at_top_budget


class RandomSearch(BuiltIn):
    """Trains configurations to the top budget until the steps are spent. They are BOHB's first picks."""

    @staticmethod
    def planned(sizes: Sizes, protocol: Protocol) -> Sizes:
        trials = math.ceil(sizes.search_steps / sizes.budgets[-1])
        return replace(at_top_budget(sizes, trials), total=sizes.search_steps)

    def start(self) -> None:
        self._left = [(0, 0, number) for number in range(math.ceil(self.steps / self.budgets[-1]))]

    def ask(self) -> list[Proposal]:
        trials, self._left = self._left, []
        return list(map(self._pick, trials))

    def _pick(self, trial: TrialId) -> Proposal:
        if known := self.known.get(trial):
            return replace(known, budget=self.budgets[-1])
        self.space.seed(derive_seed(self.seed, "space", *trial))
        config = deactivate_inactive_hyperparameters(dict(self.space.sample_configuration()), self.space)
        return Proposal(trial, plain_values(config), self.budgets[-1])


class Defaults(BuiltIn):
    """Makes no search. Its one trial finds how long to train, and how large the noise is."""

    searches = False

    @staticmethod
    def planned(sizes: Sizes, protocol: Protocol) -> Sizes:
        return at_top_budget(sizes, 1)

    def start(self) -> None:
        settled = self.search.settled if self.search else None
        config = plain_values(self.space.get_default_configuration() if settled is None else settled)
        self._wave = [Proposal((0, 0, 0), config, self.budgets[-1])]

    def ask(self) -> list[Proposal]:
        wave, self._wave = self._wave, []
        return wave
