"""Everything that moves a score, frozen under a number. docs/protocol.md gives the reasons for the values.

A protocol is passed down from the command, and no other module keeps one of its values. Folders and models record
their number, so a released protocol never changes: a new field gets the value that gives the old scores, and a new
choice gets a new number. Golden scores in the tests hold each protocol to that.
"""

from dataclasses import dataclass, replace

from benchmark.errors import InputError, whole_number
from benchmark.presets import Bracket, Preset, Sizes
from methods.problem import Design
from search_spaces.ranges import CommonSpace, LogRange


@dataclass(frozen=True)
class Encoding:
    """How a table's columns become features."""

    max_levels: int
    """The commonest categories of a column get a feature each, up to this many; the rest share one."""
    cycles: tuple[float, ...]
    """The periods, in days, whose phases a date may add."""
    clip: float | None = None
    """With this, numbers are scaled by their quartiles and clipped smoothly. Without, they are standardised."""
    bend: float | None = None
    """Beyond this a scaled number grows as its logarithm, so that a long tail is not lost in the clip."""
    floors_noise: bool = False
    """Whether no noise may be narrower than the step between the targets' values allows."""
    wild_spans: float | None = None
    """A few targets this far beyond the rest, in spans of the rest, count as the most extreme other one."""


@dataclass(frozen=True)
class Optimisation:
    betas: tuple[float, float]
    epsilon: float
    """AdamW's constants."""
    momentum: float
    """Of the SGD that the continual learners use."""
    structure_rate: float
    """The learning rate of the parameters of structure and noise."""
    warm_up: int
    """Steps over which a parameter's rate rises to its constant value."""
    averaging: int
    """With n for this, step t enters the average with weight n / (t + n - 1), so it spans about the last 1/n."""
    statistics_batches: int
    """Batches on which batch norm's statistics are measured for the averaged weights."""


@dataclass(frozen=True)
class Validation:
    percent: int
    """Of a split's training rows."""
    max_rows: int
    """Beyond this an evenly spaced sample is scored, because scoring them all would dwarf the training."""
    max_checks: int
    """How often a trial is validated within a rung."""
    cost_share: float
    """The share of a trial's arithmetic that its checks may take, unless a single one costs more."""
    earliest: float
    """The checks of a trial's first rung are spread from this share of its budget."""


@dataclass(frozen=True)
class NoiseFitting:
    limits: tuple[float, float]
    """Of the factor on the noise scale that each validation fits."""
    margin: float
    """Over the root of the number of validation rows, this is the share by which the final noise is widened."""
    doubt: float = 0.0
    """With n validation rows, the fitted factor is taken to the power n / (n + doubt)."""


@dataclass(frozen=True)
class Restarts:
    most: int
    shortfall: float
    """A final model starts again if it fits the validation rows this many nats a row worse than its trial did."""


@dataclass(frozen=True)
class CrossFitting:
    """How `fit` and the estimators make a model of a table. A comparison of methods never does this."""

    folds: int
    draws: int
    """Of each network, in a prediction."""
    trials_share: float
    """Of the preset's configurations, which its search tries."""
    large_rows: int
    """From these rows on a table gets the preset's `large` sizes, which a short search can afford."""
    search_rows: int
    """The search scores on as many folds as it takes to have these."""
    starts: tuple[tuple[tuple[str, float], ...], ...]
    """Settings that did well on the development tables. The search begins with them."""


@dataclass(frozen=True)
class Protocol:
    number: int
    encoding: Encoding
    design: Design
    optimisation: Optimisation
    space: CommonSpace
    min_bandwidth: float
    """Of BOHB's density. hpbandster's own 0.001 lets it collapse on its first good point."""
    validation: Validation
    noise: NoiseFitting
    restarts: Restarts
    presets: tuple[Preset, ...]
    cross_fitting: CrossFitting | None = None
    exact_steps: bool = False
    """Whether the built-in tuners stop at just the preset's steps, and not at the end of a trial near them."""

    def preset(self, name: str) -> Preset:
        for preset in self.presets:
            if preset.name == name:
                return preset
        raise InputError(f"Unknown preset {name!r}; choose from {', '.join(p.name for p in self.presets)}.")


def _images(width: int, max_depth: int, budgets: tuple[int, ...], brackets: tuple[Bracket, ...]) -> Sizes:
    return Sizes(width, max_depth, budgets, brackets, batch_size=64, validation_draws=4, draws=10)


_TINY = Sizes(16, 3, (30, 90), (Bracket((4, 2), (2,)),), batch_size=64, validation_draws=8, draws=16)
_THIRDS = (Bracket((16, 11), (9, 3)),)
_HYPERBAND = ((Bracket((9,), (3, 1)), Bracket((3,), (1,)), Bracket((3,))) * 7)[:20]

_SMOKE = Preset(
    "smoke",
    "for tests: seconds a cell",
    splits=1,
    small=_TINY,
    large=_TINY,
    images=_images(8, 3, (10, 30), (Bracket((3,), (1,)),)),
    train_images=400,
    test_images=200,
)
_QUICK = Preset(
    "quick",
    "for a laptop",
    splits=5,
    small=Sizes(50, 8, (600, 1800, 5400), _THIRDS, batch_size=64),
    large=Sizes(50, 8, (800, 2400, 7200), _THIRDS),
    images=_images(16, 8, (75, 300, 1200), (Bracket((14, 4), (5, 2)),)),
    train_images=10_000,
)
_STANDARD = Preset(
    "standard",
    "for a paper's table",
    splits=20,
    small=Sizes(50, 8, (800, 2400, 7200), (Bracket((16, 14), (9, 3)),), batch_size=64),
    large=Sizes(64, 8, (1000, 4000, 20000), (Bracket((16, 14), (6, 2)),)),
    images=_images(32, 8, (700, 2100, 6300), _THIRDS),
)
_PAPER = Preset(
    "paper",
    "the sizes of the DUN paper, for GPUs and many cores",
    splits=20,
    small=Sizes(100, 40, (222, 667, 2000), _HYPERBAND),
    large=Sizes(100, 40, (56, 167, 500), _HYPERBAND),
    images=_images(64, 40, (6, 17, 50), _HYPERBAND),
    in_epochs=True,
)

_SECOND = Protocol(
    number=2,
    encoding=Encoding(max_levels=100, cycles=(1.0, 7.0, 365.2425)),
    design=Design(noise_floor=1e-4, noise_reach=3.0),
    optimisation=Optimisation(
        betas=(0.9, 0.99),
        epsilon=1e-8,
        momentum=0.8,
        structure_rate=0.02,
        warm_up=20,
        averaging=10,
        statistics_batches=16,
    ),
    space=CommonSpace(learning_rate=LogRange(5e-4, 0.05, 0.01), weight_decay=LogRange(1e-3, 2.0, 0.1)),
    min_bandwidth=0.03,
    validation=Validation(percent=15, max_rows=10_000, max_checks=5, cost_share=0.1, earliest=1 / 16),
    noise=NoiseFitting(limits=(1e-3, 1e3), margin=1.5),
    restarts=Restarts(most=2, shortfall=0.25),
    presets=(_SMOKE, _QUICK, _STANDARD, _PAPER),
)

_THREE_WAVES = (Bracket((16, 10, 10), (12, 4)),)
_FIRST = replace(
    _SECOND,
    number=1,
    space=replace(_SECOND.space, learning_rate=LogRange(1e-3, 0.1, 0.01)),
    noise=replace(_SECOND.noise, margin=0.0),
    presets=(
        _SMOKE,
        replace(
            _QUICK,
            small=Sizes(50, 8, (500, 1500, 4500), _THIRDS),
            large=Sizes(50, 8, (1000, 3000, 9000), _THIRDS),
            images=_images(16, 8, (200, 600, 1800), (Bracket((9,), (3, 1)),)),
        ),
        replace(
            _STANDARD,
            small=Sizes(50, 8, (900, 2700, 8100), _THREE_WAVES),
            large=Sizes(100, 8, (2400, 7200, 21600), _THREE_WAVES),
            images=_images(32, 8, (900, 2700, 8100), _THIRDS),
        ),
        _PAPER,
    ),
)


def _table(
    width: int, batch_size: int, budgets: tuple[int, ...], waves: tuple[int, ...], promoted: tuple[int, ...]
) -> Sizes:
    brackets = (Bracket(waves, promoted),)
    return Sizes(width, 12, budgets, brackets, batch_size, validation_draws=10, draws=50, truncation=32)


_STARTS = tuple(  # eight from docs/starts.py, and the best of seven that were tried on its table of computers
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
_THIRD = replace(
    _SECOND,
    number=3,
    exact_steps=True,
    cross_fitting=CrossFitting(
        folds=5, draws=2, trials_share=0.5, large_rows=2000, search_rows=1000, starts=_STARTS
    ),
    encoding=replace(_SECOND.encoding, clip=8.0, bend=2.0, floors_noise=True, wild_spans=20.0),
    design=replace(
        _SECOND.design,
        components=5,
        mean_share=0.35,
        frequencies=(0.125, 0.25, 0.5, 1.0),
        amplitude=0.15,
        noise_reach=5.0,
        most_waves=256,
        skips_blend=False,
    ),
    space=replace(
        _SECOND.space,
        embedding=LogRange(0.05, 10.0, 0.5),
        per_input_noise=1,
        revised=(("search_spaces.bpd:space", "search_spaces.bpd:by_depth"),),
    ),
    optimisation=replace(_SECOND.optimisation, betas=(0.9, 0.95)),
    noise=replace(_SECOND.noise, margin=0.75, doubt=5.0),
    presets=(
        replace(_SMOKE, small=replace(_TINY, truncation=32), large=replace(_TINY, truncation=32)),
        replace(
            _QUICK,
            small=_table(32, 64, (600, 1800, 5400), (18, 9), (9, 3)),
            large=_table(64, 64, (800, 3200, 12800), (18, 9), (6, 2)),
            huge=_table(96, 128, (700, 2800, 12800), (18, 6), (5, 2)),
            images=replace(_QUICK.images, truncation=16),
        ),
        replace(
            _STANDARD,
            small=_table(32, 64, (900, 2700, 8100), (18, 12), (9, 3)),
            large=_table(64, 128, (800, 3200, 19200), (18, 9), (5, 2)),
            huge=_table(128, 128, (1000, 5000, 40000), (18, 6), (4, 1)),
            images=replace(_STANDARD.images, truncation=16),
        ),
        _PAPER,
    ),
)

PROTOCOLS = {protocol.number: protocol for protocol in (_FIRST, _SECOND, _THIRD)}
NEWEST = PROTOCOLS[max(PROTOCOLS)]


def get_protocol(number: int | None) -> Protocol:
    """The newest for None."""
    if number is None:
        return NEWEST
    if whole_number("The protocol", number, least=1) not in PROTOCOLS:
        known = ", ".join(map(str, PROTOCOLS))
        raise InputError(f"This depthbench has no protocol {number}, only {known}; choose one, or upgrade.")
    return PROTOCOLS[number]
