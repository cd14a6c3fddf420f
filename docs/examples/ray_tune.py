"""Ray Tune drives the search, and stops poor trials with ASHA. Run it as `python ray_tune.py [PRESET]`."""

import sys
import tempfile

from ConfigSpace.hyperparameters import FloatHyperparameter, IntegerHyperparameter

import benchmark
from benchmark.execution.ray_session import local_ray


def search(objective, folder):
    from ray import tune

    def domain(setting):
        if isinstance(setting, IntegerHyperparameter):
            return tune.randint(setting.lower, setting.upper + 1)
        if isinstance(setting, FloatHyperparameter):
            return (tune.loguniform if setting.log else tune.uniform)(setting.lower, setting.upper)
        return tune.choice(list(setting.choices))

    def train(config, objective):
        for budget in objective.budgets:
            tune.report({"score": objective(config, budget), "steps": budget})

    first, top = objective.budgets[0], objective.budgets[-1]
    asha = tune.schedulers.ASHAScheduler("steps", max_t=top, grace_period=first, reduction_factor=3)
    tuner = tune.Tuner(
        tune.with_parameters(train, objective=objective),
        param_space={name: domain(setting) for name, setting in objective.space.items()},
        tune_config=tune.TuneConfig(
            metric="score", mode="max", scheduler=asha, num_samples=objective.steps // top, reuse_actors=True
        ),
        run_config=tune.RunConfig(storage_path=folder, verbose=0),
    )
    return tuner.fit().get_best_result()


if __name__ == "__main__":
    objective = benchmark.objective("dropout", "diabetes", preset=(sys.argv[1:] or ["quick"])[0])
    # `local_ray` keeps Ray on this machine, and is internal. In your own script, start or join Ray as you usually do.
    with local_ray(cpus=1), tempfile.TemporaryDirectory() as folder:
        best = search(objective, folder)
    print(f"Validation LL {best.metrics['score']:.3f}, test LL {objective.test(best.config)['ll']:.3f}")
