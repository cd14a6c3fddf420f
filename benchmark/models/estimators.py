"""scikit-learn estimators that tune and train one method."""

import numbers
import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from benchmark.cells.bundle import Bundle
from benchmark.datasets.dataset import Task
from benchmark.errors import whole_number
from benchmark.execution.workers import WorkerRequest, local_workers
from benchmark.learners.resolving import Given, idle_hooks, refuse_task, resolve_method
from benchmark.learners.setup import Conditions
from benchmark.models.fitting import fit_model
from benchmark.models.pickles import from_plain, to_plain
from benchmark.models.pipeline import Pipeline, interval
from benchmark.models.saving import load_model, save_model
from benchmark.protocols import get_protocol
from benchmark.reading.new_data import read_memory
from benchmark.reading.preset_file import resolve_preset
from benchmark.reading.text import Caution
from benchmark.reading.user import from_memory
from benchmark.terminal import plain_console


class _Estimator(BaseEstimator):
    _task: ClassVar[Task]

    def __init__(
        self,
        method: Given = "bpd",
        *,
        preset: str = "quick",
        protocol: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        workers: int = 1,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.preset = preset
        self.protocol = protocol
        self.random_state = random_state
        self.workers = workers
        self.device = device
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __getstate__(self) -> dict[str, Any]:
        """A fitted estimator pickles as its saved model, which later versions open, with a GPU or without."""
        state = dict(super().__getstate__())
        return state | ({"_model": to_plain(self._model)} if "_model" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"protocol": None} | state)
        if "_model" in state:
            self._model = from_plain(state["_model"])

    def fit(self, X: Any, y: Any) -> Self:
        """Search on 85% of the rows, validating on the rest, then train the winner on all of them."""
        recipe, protocol = resolve_method(self.method), get_protocol(self.protocol)
        refuse_task(recipe, self._task)
        _warn(map(Caution, idle_hooks(recipe)))
        preset = resolve_preset(self.preset, protocol)
        workers, seed = local_workers(WorkerRequest(self.workers, self.device)), self._seed()
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X, y = self._checked(X, reset=True), column_or_1d(y, warn=True)
        dataset = from_memory(X, y, protocol, task=self._task, seed=seed, test_share=0)
        labels = self._labels(y)
        console = plain_console(quiet=not self.verbose)
        console.print("\n".join(dataset.remarks))
        if not self.verbose:
            _warn(dataset.remarks)
        sizes = preset.sizes(dataset.inputs.shape, len(dataset.splits[0].fit))
        bundle = Bundle(dataset, (0,), recipe, sizes, Conditions(protocol, seed, workers.device))
        self._adopt(replace(fit_model(bundle, preset.name, workers, console), labels=labels))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save as a folder that `benchmark.load` and the `predict` command open."""
        check_is_fitted(self)
        save_model(self._model, Path(path).expanduser())

    def _seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral):
            return whole_number("random_state", self.random_state, least=0)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _labels(self, y: np.ndarray) -> tuple[Any, ...]:
        return ()

    def _adopt(self, model: Pipeline) -> None:
        self._model = model
        self.depth_ = model.depth
        self.config_ = dict(model.final.network.config)

    def _checked(self, X: Any, reset: bool) -> Any:
        """Arrays get scikit-learn's checks. Frames keep their types, and are matched by name in any order."""
        if hasattr(X, "columns"):
            return validate_data(self, X, skip_check_array=True) if reset else X
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False, allow_nd=True)

    def _predictives(self, X: Any, **options: Any) -> Iterator[Any]:
        check_is_fitted(self)
        raw, remarks = read_memory(self._model.schema, self._checked(X, reset=False))
        _warn(remarks)
        if not len(raw):
            raise ValueError("X has no rows.")
        return self._model.predict([raw], **options)


def _warn(remarks: Iterable[str]) -> None:
    for remark in remarks:
        if isinstance(remark, Caution):
            warnings.warn(remark, stacklevel=3)


class Regressor(RegressorMixin, _Estimator):
    """Predicts a number with calibrated uncertainty, from arrays or data frames with gaps and categories.

    `method`, `preset` and `protocol` are those of the command line. `workers` above 1 starts a local Ray. After `fit`,
    `depth_` is the network's depth and `config_` holds the settings that the search chose.
    """

    _task = "regression"

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        *,
        mean_weights: bool = False,
        dropout_rate: float | None = None,
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The predictive mean, and if asked its standard deviation, which includes the noise.

        For `dropout`, `mean_weights` makes one pass without masks, and `dropout_rate` replaces the trained rate.
        """
        predictives = self._predictives(X, mean_weights=mean_weights, dropout_rate=dropout_rate)
        mean, std = np.concatenate([(predictive.mean, predictive.std) for predictive in predictives], axis=1)
        return (mean, std) if return_std else mean

    def predict_interval(self, X: Any, level: float = 0.95) -> np.ndarray:
        """The central interval of each row's distribution, as `(rows, 2)`: lower, then upper."""
        return np.concatenate(
            [np.column_stack(interval(predictive, level)) for predictive in self._predictives(X)]
        )


class Classifier(ClassifierMixin, _Estimator):
    """Predicts class probabilities. It takes the same settings and inputs as `Regressor`."""

    _task = "classification"

    def predict_proba(
        self, X: Any, *, mean_weights: bool = False, dropout_rate: float | None = None
    ) -> np.ndarray:
        """`(rows, classes)`, in the order of `classes_`. The keywords are those of `Regressor.predict`."""
        predictives = self._predictives(X, mean_weights=mean_weights, dropout_rate=dropout_rate)
        probabilities = np.concatenate([predictive.mean for predictive in predictives])
        return probabilities / probabilities.sum(1, keepdims=True)  # they were summed in single precision

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def _labels(self, y: np.ndarray) -> tuple[Any, ...]:
        check_classification_targets(y)
        return tuple(np.unique(y).tolist())

    def _adopt(self, model: Pipeline) -> None:
        super()._adopt(model)
        self.classes_ = np.array(model.labels)


def load(
    path: str | os.PathLike[str], *, method: Given | None = None, device: str = "cpu"
) -> Regressor | Classifier:
    """Open a saved model, on the CPU unless told otherwise. No code is run from its files.

    A model fitted with your own method needs that code again, as `method="FILE.py:Class"` or as the class.
    """
    model = load_model(Path(path).expanduser(), method, device)
    kind = Regressor if model.encoder.task == "regression" else Classifier
    name, protocol = model.final.setup.recipe.name, model.final.setup.protocol.number
    estimator = kind(
        method or name, preset=model.preset, protocol=protocol, random_state=model.seed, device=device
    )
    estimator._adopt(model)
    names = [column.name for column in model.schema.columns]
    offered = [name for name in model.schema.header if name != model.schema.target]
    if names and names == offered:  # no column was left out
        estimator.n_features_in_ = len(names)
        if model.schema.named:
            estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator
