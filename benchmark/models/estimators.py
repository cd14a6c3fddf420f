"""scikit-learn estimators that tune and train one method."""

import numbers
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, _safe_indexing, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from benchmark.data.dataset import Remark, TaskType
from benchmark.errors import whole_number
from benchmark.models.fitting import fit_model, hints, warn_of
from benchmark.models.pipeline import InputWatch, Pipeline, checked_level, interval
from benchmark.models.saving import from_plain, load_model, save_model, to_plain
from benchmark.options import WorkerOptions
from benchmark.protocol import PROTOCOL
from benchmark.reading import limits
from benchmark.reading.new_data import read_memory
from benchmark.reading.options import AnyPath
from benchmark.reading.preset_file import resolve_preset
from benchmark.reading.targets import one_per_row
from benchmark.reading.user import from_memory
from benchmark.runs.plan import Plan
from benchmark.terminal import plain_console
from benchmark.training.learner import Conditions
from benchmark.training.lookup import Given, idle_hooks, refuse_task, resolve_method

_LEAST_WEIGHT = 1e-100  # of the largest. Its square must not underflow


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):
    _task: ClassVar[TaskType]

    method: Given = "bpd"
    _: KW_ONLY
    preset: str = "quick"
    random_state: int | np.random.RandomState | None = 0
    workers: int = 1
    device: str = "auto"
    verbose: bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __getstate__(self) -> dict[str, Any]:
        """A fitted estimator pickles as its saved model, which later versions open, with a GPU or without."""
        state = dict(super().__getstate__())
        return state | ({"_model": to_plain(self._model)} if "_model" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(vars(type(self)()) | state)
        if "_model" in state:
            self._model = from_plain(state["_model"])

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        """A row of weight 2 counts as two equal rows. Rows of one group are never on both sides of a fold.

        `time` is a column's name, or a number or a date for each row. Each fold is then checked on later rows.
        """
        recipe = resolve_method(self.method)
        refuse_task(recipe, self._task)
        warn_of(Remark(text, warns=True) for text in idle_hooks(recipe))
        preset = resolve_preset(self.preset)
        options, seed = WorkerOptions(workers=self.workers, device=self.device), self._seed()
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        blank = type(self)()  # which learns the columns, so that a fit that is cut short changes nothing here
        X, y = blank._checked(X, reset=True), column_or_1d(y, warn=True)
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(y))
        groups = None if groups is None else one_per_row(groups, len(y), "groups")
        time = time if time is None or isinstance(time, str) else one_per_row(time, len(y), "time")
        rows = {"groups": groups, "times": time}
        if weights is not None and not weights.all():
            check_consistent_length(X, y)
            kept = np.flatnonzero(weights)
            X, y, weights = _safe_indexing(X, kept), y[kept], weights[kept]
            rows = {k: v[kept] if isinstance(v, np.ndarray) else v for k, v in rows.items()}
            rows["places"] = kept
        dataset = from_memory(X, y, PROTOCOL, task=self._task, seed=seed, test_share=0, **rows)
        labels, console = self._labels(y), plain_console(quiet=not self.verbose)
        console.print("\n".join(remark.text for remark in dataset.remarks))
        warn_of(dataset.remarks)
        plan = Plan((dataset,), preset, 1, (recipe,), Conditions(PROTOCOL, seed))
        model = fit_model(plan, options, console, getattr(self, "bounds", None), weights)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({name: value for name, value in vars(blank).items() if name.endswith("_in_")})
        self._adopt(replace(model, labels=labels))
        warn_of(hints(self._model, dataset))
        return self

    def predict_novelty(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Give how far each row lies from the training rows, and the name of the column that most causes it.

        A row that is like them has the novelty 0 and an empty name.
        """
        raw = self._raw(X)
        novelty, causes = self._model.novelty(raw)
        names = np.array([*(column.name for column in self._model.schema.columns), ""], object)
        return novelty, names[causes]

    def save(self, path: AnyPath) -> None:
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
        if issparse(X):
            limits.check_size("X", X.shape[0], X.shape[-1])
            X = X.toarray()
        checker = self if reset else type(self)()  # which knows no names, and so warns of none
        if hasattr(self, "n_features_in_"):
            checker.n_features_in_ = self.n_features_in_
        return validate_data(checker, X, reset=reset, dtype=None, ensure_all_finite=False, allow_nd=True)

    def _raw(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        raw, remarks = read_memory(self._model.schema, self._checked(X, reset=False))
        if not len(raw):
            raise ValueError("X has no rows.")
        watch = InputWatch(self._model)
        watch.outside(raw)
        warn_of([*remarks, *watch.cautions("row {}".format)])
        return raw

    def _predictives(self, X: Any, **options: Any) -> Iterator[Any]:
        raw = self._raw(X)
        return self._model.predict([raw], **options)


def _checked_weights(given: Any, rows: int) -> np.ndarray:
    weights = np.asarray(given, dtype=np.float64)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        wanted = f"one number for each of {rows} rows"
        raise ValueError(f"sample_weight has the shape {weights.shape}; it needs {wanted}.")
    if not (np.isfinite(weights).all() and weights.min(initial=0) >= 0 and weights.any()):
        raise ValueError(
            "Each sample weight must be finite and not negative, and not all weights may be zero."
        )
    weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # an exact scaling, under which no sum overflows
    weights[weights < _LEAST_WEIGHT] = 0
    effective = 1 / ((weights / weights.sum()) ** 2).sum()
    if effective < np.count_nonzero(weights) / 20:
        uneven = f"The uneven weights make the rows count as {effective:.0f}"
        warn_of([Remark(f"{uneven}; the heaviest is row {weights.argmax()}.", warns=True)])
    return weights


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, _Estimator):
    """Predicts a number with calibrated uncertainty, from arrays or data frames with gaps and categories.

    `method` and `preset` are those of the command line. `workers` above 1 starts a local Ray. After `fit`,
    `depth_` is the network's depth and `config_` holds the settings that the search chose.
    """

    _task = "regression"
    bounds: tuple[float | None, float | None] | None = None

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
        if not return_std:
            return np.concatenate([predictive.mean for predictive in predictives])
        mean, std = np.concatenate([(predictive.mean, predictive.std) for predictive in predictives], axis=1)
        return mean, std

    def predict_interval(self, X: Any, level: float = 0.95) -> np.ndarray:
        """The central interval of each row's distribution, as `(rows, 2)`: lower, then upper."""
        return np.concatenate([np.column_stack(interval(each, level)) for each in self._predictives(X)])

    def predict_quantiles(self, X: Any, levels: Iterable[float]) -> np.ndarray:
        """`(rows, levels)`, of the same distribution as the intervals."""
        levels = list(map(checked_level, np.ravel(levels if np.isscalar(levels) else list(levels))))
        if not levels:
            raise ValueError("Give at least one level.")
        return np.concatenate([np.column_stack([*map(p.quantile, levels)]) for p in self._predictives(X)])

    def log_density(self, X: Any, y: Any) -> np.ndarray:
        """The logarithm of that distribution's density at each row's `y`."""
        check_consistent_length(X, y)
        targets, found = column_or_1d(y, dtype=np.float64), np.empty(0)
        for each in self._predictives(X):
            found = np.append(found, each.log_density(targets[len(found) : len(found) + len(each.mean)]))
        return found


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

    def predict_set(self, X: Any, level: float = 0.95) -> np.ndarray:
        """`(rows, classes)`: which classes are in each row's set. It holds the true one in `level` of the rows."""
        raw, model = self._raw(X), self._model
        probabilities = np.concatenate([predictive.mean for predictive in model.predict([raw])])
        return model.sets(raw, probabilities, checked_level(level))

    def _labels(self, y: np.ndarray) -> tuple[Any, ...]:
        check_classification_targets(y)
        return tuple(np.unique(y).tolist())

    def _adopt(self, model: Pipeline) -> None:
        super()._adopt(model)
        self.classes_ = np.array(model.labels)


def load(path: AnyPath, *, method: Given | None = None, device: str = "cpu") -> Regressor | Classifier:
    """Open a saved model, on the CPU unless told otherwise. No code is run from its files.

    A model fitted with your own method needs that code again, as `method="FILE.py:Class"` or as the class.
    """
    model = load_model(Path(path).expanduser(), method, device)
    kind = Regressor if model.encoder.task == "regression" else Classifier
    name = model.final.setup.recipe.name
    estimator = kind(method or name, preset=model.preset, random_state=model.seed, device=device)
    estimator._adopt(model)
    if model.calibration.bounds != (None, None):
        estimator.set_params(bounds=model.calibration.bounds)
    names = [column.name for column in model.schema.columns]
    offered = [name for name in model.schema.header if name != model.schema.target]
    if names and names == offered:  # no column was left out
        estimator.n_features_in_ = len(names)
        if model.schema.named:
            estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator
