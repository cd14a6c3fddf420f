"""The short search of `fit`: successive halving, from settings that are known to do well and a few random ones."""

import math
from dataclasses import replace

from benchmark.presets import Bracket, Sizes
from benchmark.protocol import Protocol
from benchmark.training.recipes import plain_values
from benchmark.training.spaces import nearest
from benchmark.tuners.search import BuiltIn
from methods.core.problem import Config


class FromStarts(BuiltIn):
    @staticmethod
    def planned(sizes: Sizes, protocol: Protocol) -> Sizes:
        count = math.ceil(
            protocol.cross_fitting.trials_share * sum(each.counts[0] for each in sizes.brackets)
        )
        promoted = tuple(math.ceil(count / 3**rung) for rung in range(1, len(sizes.budgets)))
        return replace(sizes, brackets=(Bracket((count,), promoted),))

    def start(self) -> None:
        assert self.search
        counts, usual = self.sizes.brackets[0].counts, plain_values(self.space.get_default_configuration())
        starts = [self._within(usual, dict(each)) for each in self.search.protocol.cross_fitting.starts]
        drawn = [
            plain_values(self.space.sample_configuration()) for _ in range(counts[0] if self.space else 0)
        ]
        distinct = {str(sorted(each.items())): each for each in (*starts, usual, *drawn)}
        self._scored = [(0.0, each) for each in distinct.values()]
        self._rungs = list(zip(counts, self.budgets, strict=True))

    def ask(self) -> list[tuple[Config, int]]:
        count, budget = self._rungs.pop(0) if self._rungs else (0, 0)
        best, self._scored = sorted(self._scored, key=lambda each: -each[0])[:count], []
        return [(config, budget) for _, config in best]

    def tell(self, config: Config, budget: int, score: float | None) -> None:
        if score is not None:
            self._scored.append((score, dict(config)))

    def _within(self, usual: dict[str, object], start: dict[str, float]) -> dict[str, object]:
        """As much of it as this method's space has. A space with conditions or forbidden values keeps to its own."""
        if self.space.conditions or self.space.forbidden_clauses:
            return usual
        wanted = start | {"prior_depth": start["depth"]}
        return usual | plain_values(
            {n: nearest(self.space[n], v) for n, v in wanted.items() if n in self.space}
        )
