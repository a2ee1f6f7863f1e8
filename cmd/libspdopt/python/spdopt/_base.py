"""What the estimators share."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ._library import Array, Model, Values, call, unmasked

Seed = int | np.random.RandomState | None
Metric = str | Mapping[str, str]
Method = TypeVar("Method", bound=Callable[..., Any])

# For each of the library's settings, the argument that an estimator may have for it, and the words that advise it.
_WORDS = {
    "shrinkage": ("shrinkage", "try shrinkage={}"),
    "per-channel": ("per_channel", "try per_channel=True"),
    "method": ("estimator", 'try estimator="{}"'),
    "epochs": ("epochs", 'try epochs="{}"'),
    "penalty": ("penalty", "try penalty={}"),
    "solver": ("solver", 'try solver="{}"'),
    "neighbors": ("n_neighbors", "try n_neighbors={}"),
    "covariance": ("covariance", 'try covariance="precomputed"'),
    "alpha": ("alpha", "try alpha={}"),
    "steps": ("max_iter", "try max_iter={}"),
}
_ROUTING = "give recordings=; scikit-learn passes them on after set_config(enable_metadata_routing=True)"


def seed_of(random_state: Seed) -> int:
    """An integer is the command's --seed."""
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def count(name: str, value: object) -> int:
    """Go would take 0 for its default."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {value!r}")
    return int(value)


def one_metric(metric: Metric) -> str:
    """pyRiemann also takes a metric for the mean and another for the distance."""
    if not isinstance(metric, Mapping):
        return metric
    if set(metric) != {"mean", "distance"} or metric["mean"] != metric["distance"]:
        raise ValueError(f"the mean and the distance must have one metric, not {metric!r}")
    return metric["mean"]


def names(values: ArrayLike) -> list[str]:
    """Labels as the commands write them."""
    return [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in np.asarray(unmasked(values)).tolist()]


def names_or_none(values: ArrayLike | None) -> list[str] | None:
    return None if values is None else names(column_or_1d(unmasked(values)))


def whole(fit: Method) -> Method:
    """Makes a fit that fails leave its estimator as it was."""

    @functools.wraps(fit)
    def guarded(self: object, *args: object, **kwargs: object) -> object:
        before = vars(self).copy()
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


class OfStacks:
    """Tells scikit-learn that X has three axes."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


class Estimator(BaseEstimator):
    """Calls the library, and has it word its advice by this class's arguments."""

    def _call(self, operation: str, settings: Values, arrays: Mapping[str, ArrayLike | None], **more: Any) -> Values:
        offers = {setting: words for setting, (argument, words) in _WORDS.items() if hasattr(self, argument)}
        return call(
            operation, settings, arrays, offers=offers | {"recordings": _ROUTING, "calibration": "give calibration="}, **more
        )

    def __setstate__(self, state: Values) -> None:
        """An older pickle lacks the arguments that were added since."""
        arguments = inspect.signature(type(self)).parameters.values()
        super().__setstate__({a.name: a.default for a in arguments if a.default is not a.empty} | state)


class Saved(Estimator):
    """An estimator whose model is one of the command's. A class that sets `_kind` opens the library's files of that kind."""

    _kind: ClassVar[str]
    _classes: ClassVar[dict[str, type["Saved"]]] = {}

    def __init_subclass__(cls, **more: Any) -> None:
        super().__init_subclass__(**more)
        if "_kind" in vars(cls):
            Saved._classes.setdefault(cls._kind, cls)

    @classmethod
    def _like(cls, saved: Values, values: Values) -> Self:
        """Returns the unfitted estimator that has a file's settings."""
        return cls(**{name: saved[name] for name in cls._get_param_names() if name in saved})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file that `spdopt predict` and `load` read."""
        self._fitted().save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _adopt(self, values: Values) -> None:
        """Takes the attributes of a model that was fitted or loaded."""
        self._model: Model = values["model"]

    def _apply(
        self,
        X: ArrayLike,
        recordings: ArrayLike | None = None,
        calibration: ArrayLike | None = None,
        out: Array | None = None,
        **asked: object,
    ) -> Values:
        settings = {"recordings": names_or_none(recordings), **asked}
        return self._call("apply", settings, {"X": X, "calibration": calibration, "out": out}, model=self._fitted().handle)


class Labelled(Saved):
    """An estimator with classes, whose order in Go may differ from NumPy's."""

    @staticmethod
    def _labels(y: ArrayLike) -> Array:
        labels: Array = column_or_1d(unmasked(y), warn=True)
        check_classification_targets(labels)
        return labels

    def _adopt(self, values: Values) -> None:
        super()._adopt(values)
        theirs = values["classes"] or []
        if "y" in values:
            classes = values["y"][np.unique(values["class"], return_index=True)[1]]
        elif theirs == ["False", "True"]:
            classes = np.array([False, True])
        else:
            whole = all(name.removeprefix("-").isdecimal() and len(name) < 19 and str(int(name)) == name for name in theirs)
            classes = np.array(theirs, int if whole else object)
        self._order: Array = np.argsort(classes)
        self.classes_: Array = classes[self._order]

    def _predicted(self, values: Values) -> Array:
        labels: Array = self.classes_[np.argsort(self._order)[values["labels"].astype(int)]]
        return labels

    def _probabilities(self, values: Values) -> Array:
        probabilities: Array = values["probabilities"][:, self._order]
        return probabilities

    @staticmethod
    def _accuracy(values: Values, sample_weight: ArrayLike | None) -> float:
        return float(accuracy_score(values["truth"], values["labels"], sample_weight=sample_weight))
