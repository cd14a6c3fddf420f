"""Makes a run's cells, and writes what comes of them."""

import functools
import time
from collections.abc import Mapping
from dataclasses import replace

from rich.console import Console

from benchmark.cells.bundle import Bundle, Cell, tune
from benchmark.cells.estimate import Estimate
from benchmark.cells.finishing import Finish, Finished
from benchmark.errors import MethodError
from benchmark.execution.driver import Desk
from benchmark.execution.executor import WorkItem
from benchmark.execution.scheduler import Work
from benchmark.execution.workers import Workers
from benchmark.models.fitting import pipeline_of
from benchmark.models.saving import save_model
from benchmark.store.folder import RunFolder
from benchmark.store.scores import Score
from benchmark.terminal import plain_console

_LONGEST_WHOLE = 60  # seconds of a cell that an interruption may lose
_DRIVER_SECONDS = 0.2  # for a cell whose trials it hands out one by one
_WRITING_SHARE = 0.05  # of the driver's time, at most, goes to writing scores.csv again


def made_whole(estimates: Mapping[Bundle, Estimate], workers: Workers) -> set[Bundle]:
    """The bundles whose cells each go to one worker, search and all. That spares the driver, and changes no score.

    A cell must be short beside the run, or the other workers would wait for the last one. A user's tuner
    stays with the driver, where its errors and its replays can be seen.
    """
    if workers.timeout:  # it is a limit for each trial
        return set()
    cells, seconds = sum(len(b.splits) for b in estimates), sum(each.seconds for each in estimates.values())
    longest = min(_LONGEST_WHOLE, max(seconds / workers.count / 4, cells * _DRIVER_SECONDS))
    short = {b for b, each in estimates.items() if each.compiled and each.seconds <= longest * len(b.splits)}
    return {b for b in short if not b.tuner.code}


class Maker:
    """`write_scores` must be called at the end."""

    def __init__(
        self,
        folder: RunFolder,
        console: Console,
        preset: str,
        estimates: Mapping[Bundle, Estimate],
        workers: Workers,
    ) -> None:
        self._folder, self._console, self._preset = folder, console, preset
        self._repeats = folder.repeats()
        self._estimates, self._whole = estimates, made_whole(estimates, workers)
        self._broken: dict[tuple[str, str], MethodError] = {}
        self._unwritten: list[list[Score]] = []
        self._next_writing = 0.0

    def make(self, bundle: Bundle, desk: Desk) -> Work[None]:
        def on_steps(steps: int, new: bool) -> None:
            desk.on_steps(steps, new)
            self._write_scores_when_due()

        method, pair = bundle.recipe.name, (bundle.recipe.name, bundle.tuner.name)
        try:
            if pair in self._broken:
                raise self._broken[pair]
            scores = yield from self._cells(bundle, replace(desk, on_steps=on_steps))
        except MethodError as error:
            if pair not in self._broken:
                self._broken[pair] = error
                who = (
                    f"{method} with {pair[1]}" if len({each.tuner for each in self._repeats}) > 1 else method
                )
                plain_console(stderr=True).print(f"{error}\n{who} is stopped; any other methods go on.")
            reason = str(error).splitlines()[0]
            scores = [bundle.failed(split, reason) for split in bundle.splits]
        self._unwritten.append(scores)
        self._write_scores_when_due()

    def write_scores(self) -> None:
        if not self._unwritten:
            return
        began = time.thread_time()
        self._folder.add_scores([score for scores in self._unwritten for score in scores])
        self._next_writing = time.monotonic() + (time.thread_time() - began) / _WRITING_SHARE
        written, self._unwritten = self._unwritten, []
        for scores in written:
            first, last = min(score.split for score in scores), max(score.split for score in scores)
            splits = f"split {first}" if first == last else f"splits {first}-{last}"
            ok = sum(score.status == "ok" for score in scores)
            some = scores[0]
            repeat = f", {some.tuner}, seed {some.seed}" if len(self._repeats) > 1 else ""
            self._console.print(f"{some.dataset}, {splits}, {some.method}{repeat}: {ok} of {len(scores)} ok")

    def _write_scores_when_due(self) -> None:
        if time.monotonic() >= self._next_writing:
            self.write_scores()

    def _cells(self, bundle: Bundle, desk: Desk) -> Work[list[Score]]:
        dataset, method, scores = bundle.dataset, bundle.recipe.name, list[Score]()
        folder = self._repeats[bundle.repeat]
        files = {split: folder.search_files(dataset.name, method, split) for split in bundle.splits}
        begun = {s: each for s, each in files.items() if bundle not in self._whole or each.journal.exists()}
        tuned = (yield from tune(replace(bundle, splits=tuple(begun)), begun, desk)) if begun else []

        def keep(cell: Cell | None, finished: Finished) -> None:
            score, index = finished.score, dataset.splits[finished.score.split].test
            if cell is None:
                files[score.split].append(*finished.journal)
                desk.on_steps(bundle.steps // len(bundle.splits), True)
            if finished.prediction is not None:
                folder.add_prediction(score, finished.prediction, index, dataset.targets[index])
                folder.add_timing(score, finished.predict_seconds * 1000 / len(index))
                if cell and dataset.schema.image_shape:
                    model = pipeline_of(bundle, cell, score, self._preset)
                    save_model(model, folder.model(dataset.name, method, cell.split))
            scores.append(score)

        if not self._estimates[
            bundle
        ].compiled:  # scoring is then little work, and much would be lost while it waited
            for cell in tuned:
                keep(cell, Finish(bundle, cell.split, cell)(dataset))
            return scores
        cells = dict.fromkeys(bundle.splits) | {cell.split: cell for cell in tuned}
        shared = desk.executor.share(dataset, key=("dataset", dataset.name, dataset.checksum))
        yield [
            WorkItem(Finish(bundle, split, cell), shared, functools.partial(keep, cell), method)
            for split, cell in cells.items()
        ]
        return scores
