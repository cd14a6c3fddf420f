"""A Gaussian posterior on the last layer of the plain network (Kristiadi, Hein and Hennig, 2020)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from methods.core.randomness import Randomness
from methods.plain import PlainNetwork
from search_spaces.rivals import laplace

_CHUNK = 1024


class LastLayerLaplace(PlainNetwork):
    """The curvature is Gauss-Newton's, with a block for each class, or one for the mean of a regression."""

    title = "Last-layer Laplace"
    search_space = staticmethod(laplace)

    @torch.no_grad()
    def after_training(self, x: Tensor, y: Tensor) -> None:
        units = self.last_layer(x[:1])[0].shape[1] + 1
        precision = self.configs[0]["prior_precision"] * torch.eye(units, device=x.device).double()
        for some in x.split(_CHUNK):
            features, outputs = self.last_layer(some)
            features = pad(features, (0, 1), value=1).double()
            given = self.likelihood.predictive(outputs[None])
            probs = given["probs"][0].T if "probs" in given else None
            curvature = given["std"] ** -2 if probs is None else probs * (1 - probs)
            precision = precision + (features.T * curvature[:, None]) @ features
        self.covariance = torch.linalg.inv_ex(precision).inverse

    def predict(self, x: Tensor, draws: int, random: Randomness) -> dict[str, Tensor]:
        features, outputs = self.last_layer(x[0])
        features = pad(features, (0, 1), value=1).double()
        variance = ((features @ self.covariance) * features).sum(2).clamp(min=0).to(x)
        if self.problem.classes:  # MacKay's probit approximation
            outputs = (outputs - outputs.mean(1, keepdim=True)) / (1 + math.pi / 8 * variance.T).sqrt()
        given = self.likelihood.predictive(outputs[None, None])
        if "std" in given:  # every component of the noise is widened by the mean's variance
            noise, given["std"] = given["std"], (given["std"].square() + variance).sqrt()
            if "shares" in given:
                share = (noise / given["std"]).unsqueeze(-1)
                given["offsets"] = given["offsets"] * share
                given["spreads"] = ((given["spreads"] * share).square() + (1 - share.square())).sqrt()
        return {"weights": x.new_ones(1, 1), **given}
