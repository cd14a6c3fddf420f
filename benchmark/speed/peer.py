"""The fastest peer that a user could write: our dropout network, loss and optimiser in JAX, which is optional."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from benchmark.speed.timing import STEPS, race, training
from benchmark.training.batches import RowOrder
from benchmark.training.learner import Network
from benchmark.training.runtime import one_thread
from benchmark.training.setup import Setup, make_model
from methods.core.embedding import Embedding

# The fastest of the options that were tried. The first keeps its products to one thread.
_XLA_FLAGS = "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512"
_LEVELS = 2**16  # of the random numbers from which masks are made


def race_with_jax(cases: Sequence[tuple[Setup, Network]], seconds: float) -> list[list[float]]:
    """Give our steps a second and JAX's for each of these networks. It keeps this process to one core for good."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ.update(JAX_PLATFORMS="cpu", JAX_CPU_ENABLE_ASYNC_DISPATCH="0", XLA_FLAGS=_XLA_FLAGS, NPROC="1")
    with one_thread():
        return [race([training(*case), JaxDropout(*case)], seconds) for case in cases]


class JaxDropout:
    """Trains a `dropout` network with a mixture for its noise, from our initial weights and on our batches.

    Each call is one compiled loop of many steps. The table is embedded only once, and NumPy makes the random numbers,
    since it is faster at that than JAX.
    """

    def __init__(self, setup: Setup, network: Network) -> None:
        import jax

        assert network.rows is not None
        self._setup, self._config, self._step = setup, network.config, 0
        self._order, self._bits = RowOrder(setup.problem.rows, network.seed), np.random.SFC64(network.seed)
        embedding = Embedding(setup.problem, [network.config], 0, torch.device("cpu"))
        inputs = embedding(torch.tensor(network.rows.inputs)[None])[0].numpy()
        self._table = jax.device_put((inputs, network.rows.targets))

        model: Any = make_model(setup, [network])
        model.backbone.grow(network.config["depth"] - 1)
        layers = model.backbone.first, *model.backbone.blocks, model.backbone.last
        matrices = [layer.weight[0].detach().numpy() for layer in layers]
        values = [(each[:-1], each[-1]) for each in matrices], model.likelihood.log_noise[0].detach().numpy()
        zeros = jax.tree.map(np.zeros_like, values)
        self.state: Any = values, zeros, zeros, values
        """The values, Adam's two moments and the average. Each is the layers' weights and biases, and the noise."""
        self._train = jax.jit(lambda *given: jax.lax.scan(self._take_step, *given)[0], donate_argnums=0)

    def __call__(self, steps: int = STEPS) -> float:
        import jax

        sizes, some = self._setup.sizes, range(self._step, self._step + steps)
        shape = steps, self._config["depth"], self._setup.recipe.cls.training_draws, sizes.width
        noise = self._bits.random_raw(np.prod(shape) // 4).view(np.uint16).reshape(shape)
        picks = self._order.batches(some, sizes.batch_size).astype(np.int32)
        self.state = jax.block_until_ready(self._train(self.state, (picks, noise, self._coefficients(some))))
        self._step += steps
        return steps

    def loss(self, values: Any, picks: Any, masks: Any) -> Any:
        """Give the mean loss of these rows, which are dealt out among masks of `(layers, draws, units)`."""
        import jax.numpy as jnp
        from jax import nn

        (layers, log_noise), design = values, self._setup.problem.design
        h, y = (each[picks] for each in self._table)
        for k, (weight, bias) in enumerate(layers[:-1]):
            branch = nn.leaky_relu(h @ weight + bias).reshape(-1, *masks.shape[1:]) * masks[k]
            h = branch.reshape(len(y), -1) + (h if k else 0)
        means, raw, logits = (h @ layers[-1][0] + layers[-1][1]).T.reshape(3, design.components, -1)

        def nll(mean: Any, log_scale: Any) -> Any:
            log_scale = jnp.maximum(log_scale, np.log(design.noise_floor))
            return log_scale + ((y - mean) * jnp.exp(-log_scale)) ** 2 / 2 + np.log(2 * np.pi) / 2

        log_shares = nn.log_softmax(logits, 0)
        log_scales = log_noise[1] + design.noise_reach * jnp.tanh(raw / design.noise_reach)
        mixed = -nn.logsumexp(log_shares - nll(means, log_scales), 0)
        single = nll((jnp.exp(log_shares) * means).sum(0), log_noise[0])
        return jnp.mean(design.mean_share * single + (1 - design.mean_share) * mixed)

    def _coefficients(self, steps: range) -> np.ndarray:
        """Give what each step's update needs, `(steps, 5)`."""
        constants, t = self._setup.protocol.optimisation, np.array(steps) + 1
        warmth, root = np.minimum(t / constants.warm_up, 1), np.sqrt(1 - constants.betas[1] ** t)
        rate, size = self._config["learning_rate"], warmth * root / (1 - constants.betas[0] ** t)
        shrink = 1 - warmth * rate * self._config["weight_decay"]
        share = constants.averaging / (t + constants.averaging - 1)
        noise_rate = constants.structure_rate * np.sqrt(np.minimum(constants.steady_steps / t, 1))
        columns = shrink, rate * size, noise_rate * size, constants.epsilon * root, share
        return np.stack(columns, axis=1, dtype=np.float32)

    def _take_step(self, state: Any, batch: Any) -> tuple[Any, None]:
        import jax

        values, first, second, average = state
        picks, noise, (shrink, size, noise_size, epsilon, share) = batch
        rate, betas, each = self._config["rate"], self._setup.protocol.optimisation.betas, jax.tree.map
        gradient = jax.grad(self.loss)(values, picks, (noise >= round(rate * _LEVELS)) / (1 - rate))
        first = each(lambda m, g: m + (1 - betas[0]) * (g - m), first, gradient)
        second = each(lambda v, g: v + (1 - betas[1]) * (g * g - v), second, gradient)
        moves = each(lambda m, v: m / (jax.lax.sqrt(v) + epsilon), first, second)
        layers = each(lambda w, move: w * shrink - size * move, values[0], moves[0])
        values = layers, values[1] - noise_size * moves[1]
        average = each(lambda a, w: a + share * (w - a), average, values)
        return (values, first, second, average), None
