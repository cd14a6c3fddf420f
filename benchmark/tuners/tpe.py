"""Optuna's tree-structured Parzen estimator, on BOHB's schedule."""

import math
from dataclasses import replace
from typing import Any

from ConfigSpace.exceptions import ForbiddenValueError
from ConfigSpace.hyperparameters import FloatHyperparameter, Hyperparameter, IntegerHyperparameter
from ConfigSpace.util import deactivate_inactive_hyperparameters

from benchmark.training.recipes import plain_values
from benchmark.training.spaces import choices_of
from benchmark.tuners.search import BuiltIn, Proposal
from methods.core.problem import Config

_RANDOM_PICKS = 10  # Optuna's own number
_Wave = tuple[int, int, int, bool]
"""Its bracket, its number of trials, their budget, and whether they are new."""


class TPE(BuiltIn):
    """It picks one configuration at a time from all the scores at the lowest budget. The best go on to the next."""

    abandons = True
    package = "optuna"

    def start(self) -> None:
        import optuna

        self._optuna = optuna
        self._distributions = {name: self._distribution(each) for name, each in self.space.items()}
        optuna.logging.get_logger("optuna.storages._in_memory").disabled = True  # it announces every study
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_PICKS, seed=self.seed)
        self._study = optuna.create_study(study_name="cell", direction="maximize", sampler=sampler)
        self._waves: list[_Wave] = []
        for number, bracket in enumerate(self.sizes.brackets):
            (new, *promoted), (lowest, *higher) = bracket.counts, self.sizes.rungs(bracket)
            first = min(new, _RANDOM_PICKS) if number == 0 else 1
            self._waves += [(number, count, lowest, True) for count in (first, *[1] * (new - first))]
            self._waves += [(number, *pair, False) for pair in zip(promoted, higher, strict=True)]
        self._untold: list[tuple[Proposal, Any]] = []
        self._scores: list[tuple[Proposal, float]] = []

    def ask(self) -> list[Proposal]:
        if not self._waves:
            return []
        bracket, count, budget, new = self._waves.pop(0)
        if new:
            self._untold = [self._pick(bracket, budget) for _ in range(count)]
        else:
            rung = [each for each in self._scores if each[0].id[0] == bracket]
            best, self._scores = sorted(rung, key=lambda each: -each[1])[:count], []
            self._untold = [(replace(proposal, budget=budget), None) for proposal, _ in best]
        return [proposal for proposal, _ in self._untold]

    def tell(self, config: Config, budget: int, score: float | None) -> None:
        proposal, trial = self._untold.pop(0)
        self._scores.append((proposal, value := -math.inf if score is None else score))
        if trial and budget == self.budgets[0]:
            self._study.tell(trial.number, value)
        elif trial:  # scores at another budget would not compare
            self._study.tell(trial.number, state=self._optuna.trial.TrialState.FAIL)

    def _pick(self, bracket: int, budget: int) -> tuple[Proposal, Any]:
        while True:
            trial = self._study.ask(self._distributions)
            try:
                config = plain_values(deactivate_inactive_hyperparameters(trial.params, self.space))
            except ForbiddenValueError:
                self._study.tell(trial, -math.inf)
            else:
                return Proposal(
                    (bracket, 0, trial.number), config, budget, trial.number >= _RANDOM_PICKS
                ), trial

    @staticmethod
    def _distribution(setting: Hyperparameter) -> Any:
        from optuna import distributions

        if isinstance(setting, IntegerHyperparameter):
            return distributions.IntDistribution(int(setting.lower), int(setting.upper), setting.log)
        if isinstance(setting, FloatHyperparameter):
            return distributions.FloatDistribution(float(setting.lower), float(setting.upper), setting.log)
        return distributions.CategoricalDistribution(choices_of(setting))
