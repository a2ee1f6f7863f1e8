"""What the estimators share."""

import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ._library import Array, Model, Values

Seed = int | np.random.RandomState | None
Metric = str | Mapping[str, str]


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
    return [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in np.asarray(values).tolist()]


def names_or_none(values: ArrayLike | None) -> list[str] | None:
    return None if values is None else names(column_or_1d(values))


class OfStacks:
    """Tells scikit-learn that X has three axes."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


class Saved(BaseEstimator):
    """An estimator whose model is one of the command's."""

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


class Labelled(Saved):
    """An estimator with classes, whose order in Go may differ from NumPy's."""

    @staticmethod
    def _labels(y: ArrayLike) -> tuple[Array, list[str]]:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        return np.unique(y), names(y)

    def _adopt(self, values: Values) -> None:
        super()._adopt(values)
        theirs = values["classes"] or []
        if "y" not in values:
            whole = all(name.removeprefix("-").isdecimal() and len(name) < 19 and str(int(name)) == name for name in theirs)
            values["y"] = np.unique(np.array(theirs, int if whole else object))
            if theirs == ["False", "True"]:
                values["y"] = np.array([False, True])
        self.classes_: Array = values["y"]
        place = {name: k for k, name in enumerate(theirs)}
        self._order = np.array([place[name] for name in names(self.classes_)], int)

    def _predicted(self, values: Values) -> Array:
        labels: Array = self.classes_[np.argsort(self._order)[values["labels"].astype(int)]]
        return labels

    def _probabilities(self, values: Values) -> Array:
        probabilities: Array = values["probabilities"][:, self._order]
        return probabilities
