"""The fastest peer that a user could write: our dropout network and its optimiser in JAX, which is optional."""

import itertools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmark.presets import Sizes
from benchmark.speed.timing import race, random_rows, training
from benchmark.training.runtime import one_thread
from methods.core.problem import Problem

_RATE, _DECAY, _KEEP, _DRAWS = 0.003, 0.1, 0.9, 16


def race_with_jax(
    problem: Problem, sizes: Sizes, steps: int, counts: Sequence[int], seconds: float
) -> list[tuple[int, float, float]]:
    """For each number of networks, our steps a second and JAX's. It keeps this process to one core for good."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ.update(JAX_PLATFORMS="cpu", XLA_FLAGS="--xla_cpu_multi_thread_eigen=false", NPROC="1")
    results = []
    with one_thread():
        for count in counts:
            peer = JaxCohort(problem, sizes.batch_size, steps, count)
            ours, theirs = race([training("dropout", problem, sizes, steps, count), peer], seconds)
            results.append((count, ours, theirs))
    return results


class JaxCohort:
    """Like ours, it deals a batch out among a few masks, and keeps an average of the weights."""

    def __init__(self, problem: Problem, batch_size: int, steps: int, networks: int) -> None:
        import jax
        import jax.numpy as jnp

        rows, width, depth = random_rows(problem), problem.width, problem.max_depth
        inputs, targets, each = jnp.asarray(rows.inputs), jnp.asarray(rows.targets), jax.tree.map

        def loss(layers: Any, picks: Any, masks: Any) -> Any:
            h = inputs[picks]
            for k, (weight, bias) in enumerate(layers[:-1]):
                branch = jax.nn.leaky_relu(h @ weight + bias).reshape(-1, _DRAWS, width) * masks[k]
                h = branch.reshape(-1, width) + (h if k else 0)
            mean, log_scale = (h @ layers[-1][0] + layers[-1][1]).T
            return jnp.mean(log_scale + ((targets[picks] - mean) * jnp.exp(-log_scale)) ** 2 / 2)

        def step(state: Any, batch: Any) -> tuple[Any, Any]:
            layers, first, second, average, t = state
            masks = jax.random.bernoulli(batch[1], _KEEP, (depth, _DRAWS, width)) / _KEEP
            value, gradient = jax.value_and_grad(loss)(layers, batch[0], masks)
            first = each(lambda m, g: m + 0.1 * (g - m), first, gradient)
            second = each(lambda v, g: v + 0.01 * (g * g - v), second, gradient)
            size = _RATE * jnp.sqrt(1 - 0.99**t) / (1 - 0.9**t)
            shrink = 1 - _RATE * _DECAY
            layers = each(lambda w, m, v: w * shrink - size * m / (v**0.5 + 1e-8), layers, first, second)
            average = each(lambda a, w: a + 10 / (t + 9) * (w - a), average, layers)
            return (layers, first, second, average, t + 1), value

        def train(state: Any, seed: Any) -> Any:
            for_rows, for_masks = jax.random.split(jax.random.key(seed))
            picks = jax.random.randint(for_rows, (steps, batch_size), 0, problem.rows)
            return jax.lax.scan(step, state, (picks, jax.random.split(for_masks, steps)))

        normal, sides = np.random.default_rng(0).standard_normal, (*problem.input_shape, *[width] * depth, 2)
        layers = [
            (normal((networks, m, n), np.float32) / (3 * m**0.5), np.zeros((networks, n), np.float32))
            for m, n in itertools.pairwise(sides)
        ]
        zeros = each(np.zeros_like, layers)
        self._state = (layers, zeros, zeros, layers, jnp.ones(networks))
        self._train, self._seeds = jax.jit(jax.vmap(train)), np.arange(networks)
        self.losses = np.zeros(0)

    def __call__(self) -> float:
        self._seeds += len(self._seeds)
        self._state, losses = self._train(self._state, self._seeds)
        self.losses = np.asarray(losses)  # which waits for them
        return self.losses.size
