"""A plain CNN with dropout before its head, as an example of a user's method for images.

python -m benchmark check docs/examples/cnn.py:PlainCNN --images
python -m benchmark run --method docs/examples/cnn.py:PlainCNN --dataset mnist --preset smoke
"""

from ConfigSpace import ConfigurationSpace, Float, Integer
from torch import nn
from torch.nn.functional import dropout

from benchmark import Likelihood


class PlainCNN(nn.Module):
    title = "Plain CNN"

    @staticmethod
    def search_space(max_depth):
        space = ConfigurationSpace()
        space.add(Integer("depth", (1, max_depth), default=2, log=True))
        space.add(Float("rate", (0.01, 0.5), default=0.1, log=True))
        return space

    def __init__(self, problem, config):
        super().__init__()
        self.depth, self.rate, width = config["depth"], config["rate"], problem.width
        layers = [nn.Conv2d(problem.input_shape[0], width, 5, stride=2, padding=2), nn.ReLU()]
        for _ in range(self.depth - 1):
            layers += [nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        self.features = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten())
        self.head = nn.Linear(4 * width, problem.outputs)
        self.likelihood = Likelihood(problem, config)

    def loss(self, x, y):
        """`x` is (rows, channels, height, width), augmented and standardised."""
        return self.likelihood.nll(self.head(dropout(self.features(x), self.rate)), y).mean()

    def predict(self, x, draws):
        """All rows share each draw's mask, so that a row's result does not depend on its place in a batch."""
        masks = dropout(x.new_ones(draws, 1, self.head.in_features), self.rate)
        return self.likelihood.predictive(self.head(masks * self.features(x)))
