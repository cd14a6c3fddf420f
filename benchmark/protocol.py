"""Everything that moves a score, frozen under a number. docs/protocol.md gives the reasons for the values.

Only this protocol makes cells. Folders and models record its number, so a released protocol never changes: a new
choice gets the next number, and takes its place. Golden scores in the tests hold it to that.
"""

# ruff: noqa: RUF009
import hashlib
import json
from dataclasses import dataclass

from benchmark.errors import InputError
from benchmark.presets import Bracket, Preset, Sizes
from methods.core.problem import Design
from search_spaces.ranges import CommonSpace, LogRange


def derive_seed(*key: int | str) -> int:
    """Give a 32-bit seed that follows from what it is for, and never from the machine or the order of the work."""
    return int.from_bytes(hashlib.sha256(json.dumps(key).encode()).digest()[:4], "little")


@dataclass(frozen=True)
class Encoding:
    """How a table's columns become features."""

    max_levels: int = 100
    """The commonest categories of a column get a feature each, up to this many; the rest share one."""
    cycles: tuple[float, ...] = (1.0, 7.0, 365.2425)
    """The periods, in days, whose phases a date may add."""
    clip: float = 8.0
    """Numbers are scaled by their quartiles, and then approach this smoothly."""
    bend: float = 2.0
    """Beyond this a scaled number grows as its logarithm, so that a long tail is not lost in the clip."""
    wild_spans: float = 20.0
    """A few targets this far beyond the rest, in spans of the rest, count as the most extreme other one."""
    tail_spans: float = 2.0
    """The rest takes in a long tail by steps of up to so many spans."""


@dataclass(frozen=True)
class Muon:
    """The constants of the optimiser that takes AdamW's place for the filters of convolutions."""

    momentum: float = 0.8
    iterations: int = 3
    """Of the orthogonalisation."""
    rate: float = 8.0
    """Its learning rate, as a multiple of the one that is searched."""


@dataclass(frozen=True)
class Optimisation:
    betas: tuple[float, float] = (0.9, 0.95)
    epsilon: float = 1e-8
    """AdamW's constants."""
    muon: Muon = Muon()
    momentum: float = 0.8
    """Of the SGD that the continual learners use."""
    structure_rate: float = 0.02
    """The learning rate of the parameters of structure and noise."""
    steady_steps: float = 128
    """After so many steps that rate falls, as one over the root of their number."""
    lags: tuple[tuple[int, int], ...] = ((0, 64), (512, 128), (2048, 256))
    """From each of these steps on, the kernel draws gates for so many steps at once, and their parameters then catch
    up. Rate times lag must stay small, or they overshoot. Lags are powers of two that divide their step."""
    lags_of_values: tuple[tuple[int, int], ...] = ((0, 16), (256, 32), (512, 64), (1024, 128), (4096, 256))
    """The same where learnt gates are given as values. No sigmoid need bound those, so overshooting costs more."""
    fewest_draws: int = 16
    """A short training gets shorter lags, so that it has at least this many."""
    warm_up: int = 20
    """Steps over which a parameter's rate rises to its constant value."""
    averaging: int = 10
    """With n for this, step t enters the average with weight n / (t + n - 1), so it spans about the last 1/n."""
    statistics_batches: int = 16
    """Batches on which batch norm's statistics are measured for the averaged weights."""


@dataclass(frozen=True)
class Validation:
    percent: int = 15
    """Of a split's training rows."""
    max_rows: int = 10_000
    """Beyond this an evenly spaced sample is scored, because scoring them all would dwarf the training."""
    max_checks: int = 5
    """How often a trial is validated within a rung."""
    cost_share: float = 0.1
    """The share of a trial's arithmetic that its checks may take, unless a single one costs more."""
    earliest: float = 1 / 16
    """The checks of a trial's first rung are spread from this share of its budget."""


@dataclass(frozen=True)
class NoiseFitting:
    limits: tuple[float, float] = (1e-3, 1e3)
    """Of the factor on the noise scale that each validation fits."""
    margin: float = 0.75
    """Over the root of the number of validation rows, this is the share by which the final noise is widened."""
    doubt: float = 5.0
    """With n validation rows, the fitted factor is taken to the power n / (n + doubt)."""


@dataclass(frozen=True)
class Restarts:
    most: int = 2
    shortfall: float = 0.25
    """A final model starts again if it fits the validation rows this many nats a row worse than its trial did."""


@dataclass(frozen=True)
class Pooling:
    """How a cell's pool is made of its final model and its best trials."""

    trials: int = 5
    """The most that join it."""
    final_weight: int = 2
    """The final model counts as so many trials."""
    draws: int = 35
    """The most that its mixture of Gaussians keeps."""


# Eight are from results/scripts/starts.py, and one is the best of seven that were tried on its table of computers.
_STARTS = tuple(
    tuple(zip(("learning_rate", "weight_decay", "embedding_frequency", "depth"), values, strict=True))
    for values in (
        (0.0059, 0.032, 0.13, 5),
        (0.0011, 0.0049, 2.7, 3),
        (0.0031, 0.0078, 1.0, 4),
        (0.018, 0.0015, 3.3, 1),
        (0.035, 0.0041, 8.2, 2),
        (0.002, 0.0027, 0.31, 1),
        (0.011, 0.84, 2.0, 1),
        (0.0026, 0.0045, 6.0, 1),
        (0.01, 0.1, 6.0, 2),
    )
)


@dataclass(frozen=True)
class CrossFitting:
    """How `fit` and the estimators make a model of a table. A comparison of methods never does this."""

    folds: int = 5
    draws: int = 2
    """Of each network, in a prediction."""
    trials_share: float = 0.5
    """Of the preset's configurations, which its search tries."""
    large_rows: int = 2000
    """From these rows on a table gets the preset's `large` sizes, which a short search can afford."""
    search_rows: int = 1000
    """The search scores on as many folds as it takes to have these."""
    starts: tuple[tuple[tuple[str, float], ...], ...] = _STARTS
    """Settings that did well on the development tables. The search begins with them."""


def _table(width: int, batch_size: int, budgets: tuple[int, ...], bracket: Bracket) -> Sizes:
    return Sizes(width, 12, budgets, (bracket,), batch_size, validation_draws=10, draws=50, truncation=32)


def _images(width: int, depth: int, batch_size: int, budgets: tuple[int, ...], bracket: Bracket) -> Sizes:
    return Sizes(width, depth, budgets, (bracket,), batch_size, validation_draws=4, draws=10)


_TINY = Sizes(16, 3, (30, 90), (Bracket((4, 2), (2,)),), 64, validation_draws=8, draws=16, truncation=32)
_HYPERBAND = ((Bracket((9,), (3, 1)), Bracket((3,), (1,)), Bracket((3,))) * 7)[:20]

_SMOKE = Preset(
    "smoke",
    "for tests: seconds a cell",
    splits=1,
    small=_TINY,
    large=_TINY,
    images=Sizes(8, 3, (10, 30), (Bracket((3,), (1,)),), batch_size=64, validation_draws=4, draws=10),
    train_images=400,
    test_images=200,
)
_QUICK = Preset(
    "quick",
    "for a laptop",
    splits=5,
    small=_table(32, 64, (600, 1800, 5400), Bracket((18, 9), (9, 3))),
    large=_table(64, 64, (800, 3200, 12800), Bracket((18, 9), (6, 2))),
    huge=_table(96, 128, (700, 2800, 12800), Bracket((18, 6), (5, 2))),
    images=_images(64, 8, 128, (64, 256, 1024), Bracket((14, 4), (5, 2))),
    train_images=20_000,
)
_STANDARD = Preset(
    "standard",
    "for a paper's table",
    splits=20,
    small=_table(32, 64, (900, 2700, 8100), Bracket((18, 12), (9, 3))),
    large=_table(64, 128, (800, 3200, 19200), Bracket((18, 9), (5, 2))),
    huge=_table(128, 128, (1000, 5000, 40000), Bracket((18, 6), (4, 1))),
    images=_images(96, 12, 128, (1200, 3600, 10800), Bracket((16, 11), (9, 3))),
)
_PAPER = Preset(
    "paper",
    "the sizes of the DUN paper, for GPUs and many cores",
    splits=20,
    small=Sizes(100, 40, (222, 667, 2000), _HYPERBAND),
    large=Sizes(100, 40, (56, 167, 500), _HYPERBAND),
    images=_images(256, 16, 256, (11, 33, 100), Bracket((18, 9), (9, 3))),
    in_epochs=True,
)

_SPACE = CommonSpace(
    learning_rate=LogRange(5e-4, 0.05, 0.01),
    weight_decay=LogRange(1e-3, 2.0, 0.1),
    embedding=LogRange(0.05, 10.0, 0.5),
    per_input_noise=1,
)


@dataclass(frozen=True)
class Protocol:
    number: int = 4
    encoding: Encoding = Encoding()
    design: Design = Design()
    optimisation: Optimisation = Optimisation()
    space: CommonSpace = _SPACE
    min_bandwidth: float = 0.03
    """Of BOHB's density. hpbandster's own 0.001 lets it collapse on its first good point."""
    validation: Validation = Validation()
    noise: NoiseFitting = NoiseFitting()
    restarts: Restarts = Restarts()
    pooling: Pooling = Pooling()
    cross_fitting: CrossFitting = CrossFitting()
    presets: tuple[Preset, ...] = (_SMOKE, _QUICK, _STANDARD, _PAPER)

    def preset(self, name: str) -> Preset:
        for preset in self.presets:
            if preset.name == name:
                return preset
        raise InputError(f"Unknown preset {name!r}; choose from {', '.join(p.name for p in self.presets)}.")


PROTOCOL = Protocol()
