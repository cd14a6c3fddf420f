"""One cell, from top to bottom as in docs/protocol.md: the search, the final model, the pool and the scores.

`run_cell` is the whole of it. Its trials are trained, validated and journalled by trials.py.
Only `score_cell` sees the test targets.

Each step is a job: a generator that yields the tasks that it waits for. Where those run, and with which others a
trial is batched, is up to benchmark/execution/driver.py.
"""

import copy
import functools
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from analysis.distributions.predictive import Predictive
from analysis.distributions.widening import widened
from analysis.metrics import score
from benchmark.data.dataset import Dataset, Split
from benchmark.data.encoder import Encoder
from benchmark.data.trends import carried
from benchmark.data.widening import Widening
from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import MethodTask, TrialTask, together
from benchmark.execution.executor import Task
from benchmark.execution.scheduler import Job
from benchmark.presets import Sizes
from benchmark.protocol import derive_seed
from benchmark.runs.pool import Member, Pool, choose_pool
from benchmark.runs.probes import MOST_ROWS, learn_widening
from benchmark.runs.trials import StrayedError, Trials, trial_seed
from benchmark.store.journal import (
    Entry,
    LostCheckpointError,
    SearchStore,
    best_entry,
    why_all_failed,
)
from benchmark.store.scores import Key, Score, with_new_rows
from benchmark.training.learner import Conditions, Rows
from benchmark.training.recipes import Recipe
from benchmark.training.runtime import clock
from benchmark.training.setup import Setup
from benchmark.training.train import (
    FinalModel,
    Train,
    Trained,
    Trial,
    TrialData,
    check_order,
    noise_margin,
    validate_parts,
)
from benchmark.tuners.search import Search, Tuner, resolve_tuner
from methods.core.problem import Config, Problem

T = TypeVar("T")
_PROBES, _FINAL, _POOL, _SCORING = 1, 2, 3, 4  # the stages that follow the search


@dataclass(frozen=True, eq=False)
class Cell:
    """One method on one split of one data set."""

    dataset: Dataset
    split: int
    recipe: Recipe
    sizes: Sizes
    conditions: Conditions
    tuner: Tuner = field(default_factory=resolve_tuner)
    widening: Widening | None = None
    """Only a method that `widens` has one, from when its probes have been trained."""

    @property
    def key(self) -> Key:
        return Key(self.dataset.name, self.split, self.recipe.name, self.conditions.seed, self.tuner.name)

    @property
    def rows(self) -> Split:
        return self.dataset.splits[self.split]

    @property
    def steps(self) -> int:
        """The steps of all its networks, with a final model that is taken to have the top budget."""
        searching = self.sizes.trained_steps(self.recipe.continues)
        return self.recipe.members * (searching + self.sizes.budgets[-1])

    @functools.cached_property
    def encoder(self) -> Encoder:
        """The final model's encoder, which is fitted on all training rows."""
        return self.fit_encoder(self.rows.train)

    @functools.cached_property
    def search_encoder(self) -> Encoder:
        """The trials' encoder, which is fitted without the validation rows."""
        return self.fit_encoder(self.rows.fit, among=self.rows.train)

    def failed(self, reason: str = "") -> Score:
        """Give its row as that stands until it has scores."""
        return Score(**self.key._asdict(), status="failed", reason=reason)

    def settled(self) -> Config | None:
        return self.tuner.settled(self.dataset, self.split, self.recipe, self.sizes, self.conditions.protocol)

    def fit_encoder(self, rows: np.ndarray, among: np.ndarray | None = None) -> Encoder:
        return Encoder.fit(self.dataset, rows, self.conditions.protocol.encoding, among)

    def encode(self, encoder: Encoder, rows: np.ndarray) -> Rows:
        inputs = encoder.kept_inputs(self.dataset.inputs[rows])
        return Rows(inputs, encoder.targets(self.dataset.targets[rows]))

    def test_inputs(self, encoder: Encoder) -> np.ndarray:
        raw = self.dataset.inputs[self.rows.test]
        if self.widening:
            raw, _ = carried(self.widening.trends, raw, encoder.target_scale)
        return encoder.kept_inputs(raw)

    def widened(self, member: Member) -> Member:
        """Apply any widening to a prediction of the test inputs in original units, apart from its noise factor."""
        if self.widening is None:
            return member
        widening, raw, scale = self.widening, self.dataset.inputs[self.rows.test], self.encoder.target_scale
        shifts: Any = carried(widening.trends, raw, scale)[1]
        test, spreads = member.test.affine(1, shifts), widening.spreads(raw)
        return member._replace(test=widened(test, spreads, widening.shares, scale / member.noise_factor))

    def data(
        self,
        encoder: Encoder,
        fit: np.ndarray,
        validation: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> TrialData:
        """Encode rows to fit on, and rows to validate on: by default the split's, or an even sample of them."""
        if validation is None:
            every = math.ceil(len(self.rows.validation) / self.conditions.protocol.validation.max_rows)
            validation = self.rows.validation[::every]
        fitted = replace(self.encode(encoder, fit), weights=self.dataset.weights(fit, weights))
        parts = fitted, self.encode(encoder, validation)
        return TrialData(*parts, encoder.target_scale, encoder.resolution / encoder.target_scale)

    def setup(self, rows: Rows, encoder: Encoder) -> Setup:
        dataset, sizes = self.dataset, self.sizes
        design = replace(self.conditions.protocol.design, **dict(self.recipe.design))
        floor = encoder.resolution / math.sqrt(2 * math.pi) / encoder.target_scale
        if floor > design.noise_floor:
            # Training is by the density, which ties would draw into spikes. Rounded, so that splits share a cohort.
            design = replace(design, noise_floor=2 ** (math.floor(4 * math.log2(floor)) / 4))
        count, *shape = rows.inputs.shape
        classes = len(dataset.classes)
        problem = Problem(dataset.task, tuple(shape), classes, count, sizes.width, sizes.max_depth)
        problem = replace(problem, design=design, truncation=sizes.truncation, numbers=encoder.numbers)
        return Setup(self.recipe, problem, sizes, self.conditions, encoder.pixels(dataset.augmentation))

    def for_search(self, limit: int | None = None) -> tuple[Setup, TrialData]:
        """Prepare what its trials train on. A `limit` on the rows to fit leaves enough to time a method."""
        rows = self.rows.fit[:limit]
        encoder = self.fit_encoder(rows, among=self.rows.train) if limit else self.search_encoder
        data = self.data(encoder, rows)
        return self.setup(data.fit, encoder), data


@dataclass(frozen=True, eq=False)
class CellResult:
    score: Score
    journal: list[Entry]
    final: Trained | None = None
    predictive: Predictive | None = None
    """On the test rows, in original units. None if the cell failed."""
    widening: Widening | None = None


def run_cell(cell: Cell, store: SearchStore) -> Job[CellResult]:
    """Carry out the whole protocol. `store` keeps the journal and the checkpoints."""
    key = ("search", cell.dataset.checksum, cell.split)
    trials = Trials(*cell.for_search(), store, cell.split, key, pools=True)
    journal = yield from search(trials, cell.tuner, cell.settled())
    best = yield from trials.best_models()
    del trials  # and with it the search's rows
    cell, probes = yield from with_widening(cell, journal)
    attempts = yield from final_model(cell, journal)
    pool = yield from make_pool(cell, best)
    return (yield from score_cell(cell, journal, attempts, pool, probes))


def search(trials: "Trials", tuner: Tuner, settled: Config | None = None) -> Job[list[Entry]]:
    """Train the trials that the tuner asks for, a wave at a time, and give the journal."""
    setup = trials.setup
    known = {e.id: Trial(e.config, e.budget, e.id, e.model_based) for e in trials.stored.values()}
    space, seed = copy.deepcopy(setup.space()), trial_seed(setup, trials.split)
    given = Search(space, setup.sizes, seed, setup.protocol, known, settled)
    try:
        yield from tuner.search(given, functools.partial(trials.evaluate, prune=tuner.traits.abandons))
        if len(trials.journal) < len(trials.stored):
            raise StrayedError("ends before the last trial")
    except StrayedError as how:
        raise InputError(
            f"The tuner {tuner.name} {how} in {trials.store}, so its search cannot be replayed. What it asks "
            "for must follow from its seed and its scores alone; move that file away to start the search again."
        ) from None
    trials.store.drop_checkpoints()
    return trials.journal


def with_widening(cell: Cell, journal: Sequence[Entry]) -> Job[tuple[Cell, list[Trained]]]:
    """If its method `widens` and its data is a table, give the cell what probes of the winner learn, and the probes."""
    winner, rows, encoder = best_entry(journal), cell.rows.train, cell.encoder
    if not (cell.recipe.widens and winner and winner.best_step) or cell.dataset.schema.image_shape:
        return cell, []
    weights = cell.dataset.weights(rows)
    probed = (rows if weights is None else rows[weights > 0])[:MOST_ROWS]
    setup = cell.setup(cell.encode(encoder, probed), encoder)
    trial = Trial(winner.config, winner.best_step, seed=trial_seed(setup, cell.split))
    widening, probes = yield from learn_widening(setup, trial, encoder, cell.dataset, rows, probed, _PROBES)
    return replace(cell, widening=widening), probes


def final_model(cell: Cell, journal: Sequence[Entry]) -> Job[list[Trained]]:
    """Train the winner on all training rows, for the epochs that validation chose, and give every attempt.

    Training can go astray at a rate that was stable in the search. A final model has seen the validation rows, so it
    should fit them at least as well as its trial did. One that falls clearly short starts again from another seed.
    A method that calibrates itself needs rows that it has not learnt, so it is not trained on the validation rows.
    """
    if any(e.validation_crps for e in journal) and any(e.validation_ll is not None for e in journal):
        cause = "has a density in some trials only, so they cannot be compared"
        raise MethodError(f"{cell.recipe.name} {cause}.")
    winner, rows = best_entry(journal), cell.rows
    if winner is None or winner.best_step is None or winner.merit is None:
        return []
    test_inputs = cell.test_inputs(cell.encoder)
    learnt = rows.fit if cell.recipe.calibrates else rows.train
    data = replace(cell.data(cell.encoder, learnt), test_inputs=test_inputs)
    setup = cell.setup(data.fit, cell.encoder)
    steps = round(winner.best_step * len(learnt) / len(rows.fit))
    budget = round(cell.sizes.budgets[-1] * len(learnt) / len(rows.fit))
    setup = replace(setup, problem=replace(setup.problem, budget=budget))  # a schedule keeps its epochs
    seed = trial_seed(setup, cell.split, *winner.id)
    key = None if cell.widening else ("final", cell.dataset.checksum, cell.split)  # trends change its inputs
    judge = functools.partial(_judge, winner)
    attempts: list[Trained] = []
    for _ in range(setup.protocol.restarts.most + 1):
        trial = Trial(winner.config, steps, seed=seed, split=cell.split, judge=judge)
        train = Train(setup, (trial,), (steps,), keeps_models=True)
        yield [TrialTask(train, data, done=attempts.extend, key=key, stage=_FINAL)]
        if not attempts[-1].merit < winner.merit - setup.protocol.restarts.shortfall:
            break
        seed = derive_seed(seed)
    return attempts


def _judge(winner: Entry, trained: Trained, data: TrialData) -> Trained:
    """Give a final model its noise factor, its merit on the validation rows, and its prediction of the test inputs."""
    model = trained.model
    predictive = model.predict(data.validation.inputs) if model else None
    if model is None or predictive is None:
        return replace(trained, model=None, merit=-math.inf)
    check_order(predictive)
    if winner.typical_noise and model.setup.recipe.gets_noise_factor:
        factor = _noise_factor(winner, model.setup, predictive, data)
        model = replace(model, noise_factor=factor * noise_margin(model.setup, data))
        predictive = predictive.scale_noise(factor)
    merit = predictive.merit(data.validation.targets, data.resolution) - math.log(data.target_scale)
    inputs = data.test_inputs
    began = clock(model.setup.device)
    test = model.predict(inputs) if inputs is not None and len(inputs) else None
    seconds = clock(model.setup.device) - began
    return replace(trained, model=model, merit=merit, test=test, test_seconds=seconds)


def _noise_factor(winner: Entry, setup: Setup, predictive: Predictive, data: TrialData) -> float:
    """Give a final model the noise of its trial, unless the validation rows show that it needs more.

    It has been trained on those rows, so new ones will need at least as much.
    """
    validated, noise = winner.typical_noise or 0.0, predictive.typical_noise
    factor = validated / (noise * data.target_scale) if noise else 1.0
    if setup.recipe.keeps_noise_factor:
        factor = winner.noise_factor or 1.0
    needed = validate_parts([predictive], data, 0, setup)
    fits_worse = (needed.typical_noise or 0.0) > validated
    return max(factor, needed.noise_factor or 0.0) if fits_worse else factor


def make_pool(cell: Cell, trials: Sequence[FinalModel]) -> Job[Pool]:
    """Choose and calibrate the trials that join the final model, and give their predictions in the target's units."""
    if not (trials and len(cell.rows.test)):
        return Pool()
    encoder, pools = cell.search_encoder, list[Pool]()
    test_inputs = cell.test_inputs(encoder)
    data = replace(cell.data(encoder, cell.rows.fit[:1]), test_inputs=test_inputs)  # nothing is fitted
    choose = functools.partial(choose_pool, trials)
    yield [MethodTask(choose, data, pools.append, cell.recipe.name, stage=_POOL)]
    return pools[0].affine(encoder.target_scale, encoder.target_mean)


def score_cell(
    cell: Cell, journal: list[Entry], attempts: Sequence[Trained], pool: Pool, probes: Sequence[Trained] = ()
) -> Job[CellResult]:
    """Score the attempt that fits the validation rows best, and its pool. Nothing earlier saw a test target."""
    row, winner = _costs(cell, journal, [*probes, *attempts]), best_entry(journal)
    if winner is None or not attempts:
        return CellResult(replace(row, reason=why_all_failed(journal)), journal)
    final = max(attempts, key=lambda attempt: attempt.merit)
    validation_ll = math.nan if winner.validation_ll is None else winner.validation_ll
    row = replace(row, validation_ll=validation_ll, config=json.dumps(winner.config))
    row = replace(row, restarts=len(attempts) - 1, final_steps=final.step)
    if final.model is None:
        reason = f"The final model diverged from {len(attempts)} seeds."
        return CellResult(replace(row, reason=reason), journal)
    if final.test is None:
        reason = "The final model's predictions on the test rows are not finite."
        return CellResult(replace(row, reason=reason), journal, final)

    encoder, factor, structure = cell.encoder, final.model.noise_factor, final.structure
    learnt = final.test.affine(encoder.target_scale, encoder.target_mean)
    pool = pool.around(Member(learnt, factor))
    pool = replace(pool, members=tuple(map(cell.widened, pool.members)))
    metrics = yield from _test_scores(cell, pool, winner.temperature)
    metrics |= {"crossed": final.test.crossed, "temperature": winner.temperature or math.nan}
    metrics |= {name: float(value) for name, value in structure.facts.items()}
    metrics |= {"depth": structure.depth, "noise_factor": factor if learnt.typical_noise else math.nan}
    passes = cell.recipe.members * (cell.sizes.draws if cell.recipe.samples else 1)
    profile = " ".join(f"{share:.3g}" for share in structure.profile)
    row = replace(row, status="ok", metrics=metrics, passes=passes, profile=profile)
    row = replace(row, resolution=encoder.resolution or math.nan)
    row = replace(row, pooled_members=len(pool.members), pooled_steps=row.steps)
    row = replace(row, active_units=structure.active_units, parameters=structure.parameters)
    return CellResult(row, journal, final, pool.members[0].test.scale_noise(factor), cell.widening)


def _test_scores(cell: Cell, pool: Pool, temperature: float | None) -> Job[dict[str, float]]:
    """Have workers compare the test targets with the final model, which is the pool's first member, and the pool."""
    final, resolution = pool.members[0], cell.encoder.resolution
    scorer = functools.partial(
        score, noise_factor=final.noise_factor, resolution=resolution, temperature=temperature
    )
    alone = functools.partial(with_new_rows, scorer, final.test, cell.dataset.copied(cell.rows))
    pooled = functools.partial(pool.scores, resolution=resolution, rules=cell.conditions.protocol.pooling)
    targets, metrics = cell.dataset.targets[cell.rows.test], dict[str, float]()
    yield [Task(work, targets, metrics.update, cell.recipe.name, stage=_SCORING) for work in (alone, pooled)]
    return metrics


def _costs(cell: Cell, journal: Sequence[Entry], attempts: Sequence[Trained]) -> Score:
    """Give the cell's row with what its search and its final models cost."""
    return replace(
        cell.failed(),
        trials=len(journal),
        failed_trials=sum(entry.merit is None for entry in journal),
        model_based=len({entry.id for entry in journal if entry.model_based}),
        steps=sum(e.steps for e in journal) + cell.recipe.members * sum(each.step for each in attempts),
        seconds=sum(e.seconds for e in journal) + sum(each.seconds for each in attempts),
    )


def run_cells(
    cells: Sequence[Cell], stores: Sequence[SearchStore], score_here: bool = True
) -> Job[list[CellResult]]:
    """Run one method's cells on several splits of a data set side by side, so that their trials share cohorts."""
    return resuming(lambda: together(list(map(run_cell, cells, stores)), score_here), stores)


def resuming(start: Callable[[], Job[T]], stores: Sequence[SearchStore]) -> Job[T]:
    """If one search has lost a checkpoint, start all again, so that their cohorts are those of an unbroken run."""
    try:
        return (yield from start())
    except LostCheckpointError as error:
        for store in stores:
            store.start_again(f"cannot go on without the checkpoint {error}")
    return (yield from start())
