"""Beside each number, waves of it, with which a small network can learn sharp or winding functions of one column.

After Gorishniy et al., NeurIPS 2022. Theirs learns the frequencies. Here they are searched, so that the embedding
has no weights, and comes before any method's network.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from methods.core.devices import send
from methods.core.problem import Config, Problem
from search_spaces.common import EMBEDDING


def frequencies(problem: Problem) -> tuple[float, ...]:
    design = problem.design
    return design.frequencies[: design.most_waves // (2 * len(problem.numbers))] if problem.numbers else ()


def embedded(problem: Problem) -> Problem:
    """As a method sees it."""
    waves = 2 * len(frequencies(problem)) * len(problem.numbers)
    features, *sides = problem.input_shape
    return replace(problem, input_shape=(features + waves, *sides), numbers=())


class Embedding:
    """Appends amplitude sin(2 pi (frequency x + phase)) to the features, for each wave.

    The `default` frequency is for a configuration that comes from no search of these data.
    """

    def __init__(
        self, problem: Problem, configs: Sequence[Config], default: float, device: torch.device
    ) -> None:
        waves = [(x, f, phase) for x in problem.numbers for f in frequencies(problem) for phase in (0, 0.25)]
        sources, shares, phases = np.array(waves).reshape(-1, 3).T
        searched = np.array([[config.get(EMBEDDING, default)] for config in configs])
        self.sources = send(sources, device, torch.int64)
        table = np.stack(np.broadcast_arrays(searched * shares, phases, problem.design.amplitude))
        self.waves = send(table, device, torch.float32)
        """The frequencies, phases and amplitudes, each `(networks, waves)`."""

    def __call__(self, x: Tensor) -> Tensor:
        """For `(networks, rows, features)`."""
        if not len(self.sources):
            return x
        frequency, phase, amplitude = self.waves.unsqueeze(2)
        turns = torch.addcmul(phase, frequency, x.index_select(2, self.sources))
        return torch.cat([x, turns.mul_(2 * math.pi).sin_().mul_(amplitude)], 2)
