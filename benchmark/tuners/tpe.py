"""Optuna's tree-structured Parzen estimator, on BOHB's schedule."""

import math
from typing import Any

from ConfigSpace.exceptions import ForbiddenValueError
from ConfigSpace.hyperparameters import FloatHyperparameter, Hyperparameter, IntegerHyperparameter
from ConfigSpace.util import deactivate_inactive_hyperparameters

from benchmark.presets import Bracket
from benchmark.training.recipes import choices_of, plain_values
from benchmark.training.train import Trial, TrialId
from benchmark.tuners.search import Halving

_RANDOM_PICKS = 10  # Optuna's own number


class TPE(Halving):
    """Picks one configuration at a time, from all the scores at the lowest budget."""

    package = "optuna"

    def start(self) -> None:
        import optuna

        super().start()
        self._optuna = optuna
        self._distributions = {name: self._distribution(each) for name, each in self.space.items()}
        optuna.logging.get_logger("optuna.storages._in_memory").disabled = True  # it announces every study
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_PICKS, seed=self.seed)
        self._study = optuna.create_study(study_name="cell", direction="maximize", sampler=sampler)
        self._open: set[TrialId] = set()

    def first_waves(self, number: int, bracket: Bracket) -> list[int]:
        first = min(bracket.counts[0], _RANDOM_PICKS) if number == 0 else 1
        return [first, *[1] * (bracket.counts[0] - first)]

    def pick(self, name: TrialId, budget: int) -> Trial:
        """A trial is named by Optuna's number for it."""
        while True:
            asked = self._study.ask(self._distributions)
            try:
                config = plain_values(deactivate_inactive_hyperparameters(asked.params, self.space))
            except ForbiddenValueError:
                self._study.tell(asked, -math.inf)
            else:
                name = (name[0], 0, asked.number)
                self._open.add(name)
                return Trial(config, budget, name, model_based=asked.number >= _RANDOM_PICKS)

    def learn(self, trial: Trial, score: float | None) -> None:
        if trial.id not in self._open:
            return
        self._open.remove(trial.id)
        if trial.budget == self.budgets[0]:
            self._study.tell(trial.id[2], -math.inf if score is None else score)
        else:  # scores at another budget would not compare
            self._study.tell(trial.id[2], state=self._optuna.trial.TrialState.FAIL)

    @staticmethod
    def _distribution(setting: Hyperparameter) -> Any:
        from optuna import distributions

        if isinstance(setting, IntegerHyperparameter):
            return distributions.IntDistribution(int(setting.lower), int(setting.upper), setting.log)
        if isinstance(setting, FloatHyperparameter):
            return distributions.FloatDistribution(float(setting.lower), float(setting.upper), setting.log)
        return distributions.CategoricalDistribution(choices_of(setting))
