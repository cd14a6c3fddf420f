"""MC dropout as in Gal and Ghahramani's Bayesian CNN (2015): after every trainable layer of a LeNet but the last."""

from torch import Tensor

from methods.core.base import Pass
from methods.core.randomness import Randomness
from methods.dropout import MCDropout
from methods.studies.lenet_backbones import LeNet


class DropoutLeNet(MCDropout):
    title = "LeNet with dropout"
    training_draws = None
    image_backbone = LeNet

    def forward(self, x: Tensor, draws: int, random: Randomness) -> Pass:
        net = self.backbone

        def drop(h: Tensor) -> Tensor:
            return net.gate(h, self.masks(1, draws, h.shape[-1], random)[0])

        h = drop(net.stem(x))
        for layer in range(1, LeNet.BLOCKS + 1):
            h = drop(net.block(layer, h))
        return Pass(net.head(h))
