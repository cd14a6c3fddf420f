"""The tuners that learn nothing from their scores."""

from ConfigSpace.util import deactivate_inactive_hyperparameters

from benchmark.datasets.dataset import Dataset
from benchmark.learners.recipes import Recipe, plain_values
from benchmark.presets import Sizes
from benchmark.protocols import Protocol
from benchmark.seeds import derive_seed
from benchmark.tuners.tuner import Proposal, Search, Tuner, Waves, at_top_budget
from methods.problem import Config


class RandomSearch(Tuner):
    """Trains as many configurations to the top budget as BOHB's steps would pay for. They are BOHB's first picks."""

    def sizes(self, sizes: Sizes) -> Sizes:
        return at_top_budget(sizes, round(sizes.search_steps / sizes.budgets[-1]))

    def search(self, search: Search) -> Waves:
        wave = []
        for trial in ((0, 0, number) for number in range(search.sizes.trials)):
            search.space.seed(derive_seed(search.seed, "space", *trial))
            config = deactivate_inactive_hyperparameters(
                dict(search.space.sample_configuration()), search.space
            )
            wave.append(
                search.known.get(trial) or Proposal(trial, plain_values(config), search.sizes.budgets[-1])
            )
        yield wave


class Settled(Tuner):
    """Makes no search. Its one trial finds how long to train, and how large the noise is."""

    def sizes(self, sizes: Sizes) -> Sizes:
        return at_top_budget(sizes, 1)

    def search(self, search: Search) -> Waves:
        assert search.settled is not None
        yield [Proposal((0, 0, 0), dict(search.settled), search.sizes.budgets[-1])]


class Defaults(Settled):
    def settled(
        self, dataset: Dataset, split: int, recipe: Recipe, sizes: Sizes, protocol: Protocol
    ) -> Config:
        return recipe.defaults(dataset.task, sizes.max_depth, protocol)
