"""The base of the built-in networks, and of a user's: a random route through a shared backbone."""

import functools
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from ConfigSpace import ConfigurationSpace
from torch import Tensor, nn
from torch.nn.functional import pad

from methods.core.backbones.base import HEAD, SITES, BaseBackbone, Route, blocks_within
from methods.core.backbones.cnn import CNN
from methods.core.backbones.mlp import MLP
from methods.core.devices import send
from methods.core.gates import Bernoulli
from methods.core.likelihood import Likelihood
from methods.core.model import Model, Slot, Structure
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from search_spaces.ranges import LogRange

ByNetwork = Tensor | np.ndarray


@dataclass(frozen=True)
class Draw:
    """The structures of one pass, and what they add to the objective."""

    route: Route
    penalty: Tensor | None = None
    """The KL term for the whole training set, `(networks,)`."""
    ridge: Tensor | None = None
    """`(networks, layers)`, the head last: the penalty also has these multiples of the layers' squared norms."""
    weights: Tensor | None = None
    """`(networks, depths)`, for a route that is read at every depth."""


@dataclass(frozen=True)
class Pass:
    """The result of a forward pass."""

    outputs: Tensor
    """`(networks, rows, components, outputs)`. A component is usually a draw."""
    penalty: Tensor | None = None
    """The whole of a draw's penalty, with its ridge."""
    weights: Tensor | None = None
    """`(networks, components)`; None for equal weights."""


class Method(Model):
    """Subclasses draw a random route through the backbone, for a whole cohort at once.

    In training, the batch's rows are dealt out among the draws, which estimates the same objective as repeating
    them for each draw. In prediction every row meets every draw, and the draws axis starts at size 1 and grows at
    the first gate. Parameters outside the backbone are structural.
    """

    title: ClassVar[str]
    search_space: "ClassVar[staticmethod[[int], ConfigurationSpace]]"
    """The method's own settings, given the greatest depth."""
    uses_weight_decay: ClassVar[bool] = True
    learning_rates: ClassVar[LogRange | None] = None
    """In place of the protocol's, only for methods that a study trains with another optimiser."""
    infers_depth: ClassVar[bool] = False
    members: ClassVar[int] = 1
    """Independently trained networks whose predictions are pooled."""
    training_draws: ClassVar[int | None] = 1
    """Structure draws per batch; None for one per row."""
    image_backbone: ClassVar[type[BaseBackbone]] = CNN

    kernel_outputs: "Callable[[Method, Tensor, Route], Tensor] | None" = None
    """Where a trainer has set this, it predicts in the backbone's place."""
    _has_weights = True
    _original: "Method | None" = None
    fixed_layers = 0
    """While this is set, a step passes through at most so many layers and is the same operations whatever is
    drawn, so that a GPU can replay it."""

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__()
        self.problem = problem
        self.configs = tuple(configs)
        self.networks = len(configs)
        if self._has_weights:
            self.backbone = (MLP if self.batches(problem) else self.image_backbone)(problem, seeds)
            self.likelihood = Likelihood(problem, *configs)
        self._listed: dict[int, list[tuple[str, nn.Parameter, int | None]]] = {}

    @classmethod
    def without_weights(cls, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> Self:
        """Make networks that have no backbone and no likelihood, and so can only draw."""
        method = cls.__new__(cls)
        vars(method)["_has_weights"] = False
        cls.__init__(method, problem, configs, seeds)
        return method

    def copying(self, one: "Method") -> Self:
        """Make these networks copies of that one, with its parameters and its stored buffers."""
        own = one.state_dict()
        for name, tensor in self.state_dict().items():
            tensor.copy_(own[name])
        return self

    def sharing_penalties(self, original: "Method") -> Self:
        """Let one network, of which these are all copies, work out their `noise_free` penalties."""
        vars(self)["_original"] = original  # and not a submodule
        return self

    def structure_parameters(self) -> dict[str, nn.Parameter]:
        shared = ("backbone.", "likelihood.")
        return {name: each for name, each in self.named_parameters() if not name.startswith(shared)}

    @staticmethod
    def batches(problem: Problem) -> bool:
        """Whether several networks can share one program."""
        return len(problem.input_shape) == 1

    @staticmethod
    def cost(config: Config) -> float:
        """A guess that rises with the depth that will be evaluated, by which cohorts are ordered."""
        return config["depth"]

    @abstractmethod
    def draw(self, draws: int, random: Randomness) -> Draw: ...

    def gate_sides(self, route: Route, site: str) -> tuple[int, int]:
        """Count the layers of a route's gates at one site, and the units of each."""
        if site == "inputs":
            return 1, self.problem.input_shape[0]
        return len(route.used) + 1, self.problem.width

    def sampled_route(self, route: Route, draws: int, random: Randomness) -> Route:
        """Put values in the place of a route's distributions, and end it at its last live block."""
        for site in SITES:
            if isinstance(gates := getattr(route, site), Bernoulli):
                layers, units = self.gate_sides(route, site)
                uniform = random.uniform(layers, self.networks, draws, units)
                values: Any = gates.values(random.head_last(uniform) if site == "before" else uniform)
                route = replace(route, **{site: values})
        if route.shut_below is None:
            return route
        assert isinstance(route.after, Tensor)
        live = route.after.detach()[1:].amax((2, 3)) > route.shut_below
        return self.route_through(live.flip(0).cumsum(0).flip(0) > 0, route.used, route.after)

    def forward(self, x: Tensor, draws: int, random: Randomness) -> Pass:
        draw = self.draw(draws, random)
        route, penalty = self.sampled_route(draw.route, draws, random), draw.penalty
        if self.fixed_layers and route.live is None:
            route = replace(route, live=self._used_on_device)
        outputs = self.backbone(x, route)
        if draw.ridge is not None:
            norms = [self.backbone.squared_norm(layer) for layer in (*range(len(route.used) + 1), HEAD)]
            penalty = (draw.ridge * torch.stack(norms, dim=1)).sum(1) + (0 if penalty is None else penalty)
        return Pass(outputs, penalty, draw.weights)

    def route_through(self, live: Tensor, bound: np.ndarray, after: Tensor | None = None) -> Route:
        """For blocks that are drawn. `live`, and `bound` on all that can be drawn, are `(blocks, networks)`."""
        if self.fixed_layers:
            mask = pad(live, (0, 0, 1, 0), value=True)[..., None, None].float()  # the stem is always live
            return Route(bound, mask if after is None else after * mask, live=live)
        used = live.cpu().numpy()
        return Route(used[: np.flatnonzero(used.any(1)).max(initial=-1) + 1], after)

    def layers_in_reach(self) -> int:
        """The most layers that the next draw can use."""
        return self.problem.max_depth

    def add_setting(self, name: str) -> Tensor:
        """Keep each network's value of a setting as a buffer of that name, `(networks, 1, 1)` like a gate."""
        values = torch.tensor([float(config[name]) for config in self.configs]).view(-1, 1, 1)
        self.register_buffer(name, values, persistent=False)
        return values

    @functools.cached_property
    def depths(self) -> np.ndarray:
        """The searched number of hidden layers, the stem included."""
        return np.array([config["depth"] for config in self.configs])

    @functools.cached_property
    def used(self) -> np.ndarray:
        """The `(blocks, networks)` within the searched depths."""
        return blocks_within(self.depths)

    @functools.cached_property
    def _used_on_device(self) -> Tensor:
        return send(self.used, next(self.parameters()).device)

    def add_layer_mask(self) -> None:
        """Keep `has_layer`, `(networks, max_depth)`: 1 for the layers within a network's searched depth."""
        mask = np.arange(self.problem.max_depth) < self.depths[:, None]
        self.register_buffer("has_layer", torch.tensor(mask, dtype=torch.float32), persistent=False)

    def loss(self, x: Tensor, y: Tensor, random: Randomness) -> Tensor:
        draws = self.draws_for(x.shape[1])
        result = self(self.backbone.arrange(x.unflatten(1, (-1, draws))), draws, random)
        if result.weights is not None and draws > 1:
            raise ValueError("a route that weighs its depths needs training_draws = 1")
        nll = self.likelihood.nll(result.outputs, y.unflatten(1, (-1, draws)))
        loss = nll.mean((1, 2)) if result.weights is None else (nll.mean(1) * result.weights).sum(1)
        return loss if result.penalty is None else loss.add(result.penalty, alpha=1 / self.problem.rows)

    def draws_for(self, rows: int) -> int:
        """Among how many draws a training batch is dealt out."""
        return rows if self.training_draws is None else math.gcd(rows, self.training_draws)

    def predict(self, x: Tensor, draws: int, random: Randomness) -> dict[str, Tensor]:
        draws = draws if self.samples else 1
        if self.kernel_outputs:
            draw = self.draw(draws, random)
            route = self.sampled_route(draw.route, draws, random)
            result = Pass(self.kernel_outputs(self, x, route), weights=draw.weights)
        else:
            result = self(self.backbone.arrange(x.unsqueeze(2)), draws, random)
        outputs = result.outputs.transpose(1, 2)
        equal = outputs.new_full(outputs.shape[:2], 1 / outputs.shape[1])
        weights = equal if result.weights is None else result.weights
        return {"weights": weights, **self.likelihood.predictive(outputs)}

    def last_layer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Of one network with every gate open: its head's inputs `(rows, width)` and outputs `(rows, outputs)`."""
        seen: list[Tensor] = []
        with self.backbone.last.register_forward_pre_hook(lambda head, inputs: seen.append(inputs[0])):
            outputs = self.backbone(self.backbone.arrange(x[None, :, None]), Route(self.used))
        return seen[0][0, :, 0], outputs[0, :, 0]

    def slots(self) -> list[Slot]:
        used, blocks = self.backbone.used, len(self.backbone.blocks)
        if blocks not in self._listed:  # walking the modules at every step would cost a tenth of a small one
            self._listed = {blocks: [(name, p, _block_index(name)) for name, p in self.named_parameters()]}
        return [
            Slot(name, p, not name.startswith("backbone."), None if i is None or i >= len(used) else used[i])
            for name, p, i in self._listed[blocks]
        ]

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        self._listed = {}
        super().register_parameter(name, param)

    def make_room(self, names: Iterable[str]) -> None:
        blocks = [block for block in map(_block_index, names) if block is not None]
        self.backbone.grow(max(blocks, default=-1) + 1)

    def structures(self) -> list[Structure]:
        return self.describe(self.depths, self.depths * self.problem.width, self.depths)

    def describe(
        self, depth: ByNetwork, active_units: ByNetwork, layers: ByNetwork, profile: Tensor | None = None
    ) -> list[Structure]:
        """Structures from vectors over networks. `layers` counts those whose weights a prediction needs."""
        structures = []
        for i in range(self.networks):
            size = float(depth[i].item()), float(active_units[i].item())
            shares = () if profile is None else tuple(profile[i].tolist())
            structures.append(Structure(*size, self.backbone.count_parameters(int(layers[i])), shares))
        return structures


def noise_free(penalty: Callable[[Any], Tensor]) -> Callable[[Any], Tensor]:
    """Mark a method's function whose result, `(networks,)`, is a part of its penalty that needs no draw.

    The kernel then has it worked out once for many steps, which changes nothing but the speed.
    """

    @functools.wraps(penalty)
    def once(method: Method) -> Tensor:
        original = method._original
        if original is None:
            return penalty(method)
        value = penalty(original)
        return value.expand(method.networks, *value.shape[1:])

    return once


def _block_index(name: str) -> int | None:
    match = re.match(r"backbone\.blocks\.(\d+)\.", name)
    return int(match[1]) if match else None
