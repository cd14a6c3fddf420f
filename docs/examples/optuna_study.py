"""Optuna drives the search, and prunes poor trials at each budget. Run it as `python optuna_study.py [PRESET]`."""

import sys

import optuna
from ConfigSpace.hyperparameters import FloatHyperparameter, IntegerHyperparameter

import benchmark

objective = benchmark.objective("dropout", "diabetes", preset=(sys.argv[1:] or ["quick"])[0])


def suggest(trial, name, setting):
    if isinstance(setting, IntegerHyperparameter):
        return trial.suggest_int(name, setting.lower, setting.upper, log=setting.log)
    if isinstance(setting, FloatHyperparameter):
        return trial.suggest_float(name, setting.lower, setting.upper, log=setting.log)
    return trial.suggest_categorical(name, setting.choices)


def score(trial):
    config = {name: suggest(trial, name, setting) for name, setting in objective.space.items()}
    for budget in objective.budgets:
        value = objective(config, budget)  # it goes on from the last budget
        trial.report(value, budget)
        if trial.should_prune():
            raise optuna.TrialPruned
    return value


study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
while objective.spent < objective.steps:
    study.optimize(score, n_trials=1)
print(f"Validation LL {study.best_value:.3f}, test LL {objective.test(study.best_params)['ll']:.3f}")
