"""What a model has learnt of rows unlike its training rows: how fast its errors grow, and which trends carry on."""

from dataclasses import dataclass, fields
from typing import Self

import msgspec
import numpy as np

from benchmark.data.novelty import Extent
from benchmark.data.trends import Trend

_STEP, _KNEE = 0.3, 0.1


def growth(novelty: np.ndarray) -> np.ndarray:
    """Errors grow steeply just off the training rows, and from there in proportion to the novelty."""
    return novelty + _STEP * novelty / (novelty + _KNEE)


@dataclass(frozen=True, eq=False)
class Widening:
    extent: Extent
    rates: np.ndarray
    """The factors on the `growth` of the extent's distances, within the range and beyond it, (2, columns + 1)."""
    shares: np.ndarray
    """Of the classes. It is empty for a number."""
    trends: tuple[Trend, ...]

    def spreads(self, raw: np.ndarray) -> np.ndarray:
        """Say how far off the model may be in each row: for a number, in the target's standard deviations."""
        distances = self.extent.distances(raw)
        spreads, novel = np.zeros(len(raw)), distances.any(axis=1)
        if novel.any():
            beyond = np.pad(self.extent.beyond(raw[novel]), ((0, 0), (0, 1)))
            spreads[novel] = (np.where(beyond, *self.rates[::-1]) * growth(distances[novel])).max(axis=1)
        return spreads

    def arrays(self) -> dict[str, np.ndarray]:
        """Give it as the arrays that a saved model holds. The trends are the bytes of a JSON list."""
        own = {each.name: getattr(self.extent, each.name) for each in fields(Extent)}
        trends = np.frombuffer(msgspec.json.encode(self.trends), np.uint8)
        own |= {"rates": self.rates, "shares": self.shares, "trends": trends}
        return {name: np.ascontiguousarray(values) for name, values in own.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        extent = Extent(*(arrays[each.name] for each in fields(Extent)))
        trends = msgspec.json.decode(arrays["trends"].tobytes(), type=tuple[Trend, ...])
        return cls(extent, arrays["rates"], arrays["shares"], trends)
