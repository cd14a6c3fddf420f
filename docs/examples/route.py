"""Gaussian dropout (Srivastava et al., 2014), as a route through our backbone."""

from ConfigSpace import ConfigurationSpace, Float, Integer

from benchmark import Draw, Method, Route


class NoisyUnits(Method):
    training_draws = 16

    @staticmethod
    def search_space(max_depth):
        space = ConfigurationSpace()
        space.add(Integer("depth", (1, max_depth), default=2, log=True))
        space.add(Float("spread", (0.01, 1), default=0.1, log=True))
        return space

    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.add_setting("spread")

    def draw(self, draws, random):
        noise = random.normal(len(self.used) + 1, self.networks, draws, self.problem.width)
        return Draw(Route(self.used, after=1 + self.spread * noise))
