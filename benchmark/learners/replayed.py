"""Trains a cohort on a GPU with each step as one CUDA graph: hundreds of launches would cost more than its work."""

import itertools

import torch

from benchmark.learners.trainer import Trainer

_WARM_UP = 2  # steps, which make the blocks, the moments and CUDA's own workspaces


class ReplayedTrainer(Trainer):
    """For a model with `fixed_shapes`, and an optimiser whose counts are on the device."""

    def _train(self, steps: range) -> None:
        batches = self._feed.batches(steps, self._setup.sizes.batch_size)
        with self._randomness("train", steps.start) as random, torch.enable_grad():
            main, side = (
                torch.cuda.current_stream(),
                torch.cuda.Stream(),
            )  # a capture is not on the main stream
            side.wait_stream(main)
            with torch.cuda.stream(side):
                for x, y in itertools.islice(batches, _WARM_UP):
                    self._take_step(x, y, random)
                if len(steps) > _WARM_UP:
                    graph, inputs, targets = torch.cuda.CUDAGraph(), x.clone(), y.clone()
                    with torch.cuda.graph(graph, stream=side):
                        self._take_step(inputs, targets, random)  # recorded, and not run
                    for x, y in batches:
                        inputs.copy_(x)
                        targets.copy_(y)
                        graph.replay()
            torch.cuda.synchronize()  # the graph's memory goes when it does
