"""What the estimators share."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ._library import Array, Model, Values, call, unmasked
from ._names import Layout, Variables, name_of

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


def _whole(value: object) -> int | None:
    """A whole number, also one that is written as a float, such as 1e3."""
    if isinstance(value, Integral):
        return int(value)
    return int(float(value)) if isinstance(value, Real) and float(value).is_integer() else None


def seed_of(random_state: Seed) -> int:
    """An integer is the command's --seed."""
    seed = _whole(random_state)
    if seed is not None and seed >= 0:
        return seed
    return int(check_random_state(random_state).randint(2**31 - 1))


def count(name: str, value: object) -> int:
    """Go would take 0 for its default."""
    number = _whole(value)
    if number is None or number < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {value!r}")
    return number


def one_metric(metric: Metric) -> str:
    """pyRiemann also takes a metric for the mean and another for the distance."""
    if not isinstance(metric, Mapping):
        return metric
    if set(metric) != {"mean", "distance"} or metric["mean"] != metric["distance"]:
        raise ValueError(f"the mean and the distance must have one metric, not {metric!r}")
    return metric["mean"]


def names(values: ArrayLike) -> list[str]:
    """Labels as the commands write them."""
    return [name_of(value) for value in np.asarray(unmasked(values)).tolist()]


def names_among(values: ArrayLike, classes: Array) -> list[str]:
    """Labels as the classes that they equal are written, so that 1 finds True."""
    spelling = dict(zip(classes.tolist(), names(classes), strict=True))
    return [spelling.get(value) or name_of(value) for value in np.asarray(unmasked(values)).tolist()]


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

    def _layout(self) -> Layout:
        """Where a frame that is given as X names its variables."""
        return "square"

    def _learn_variables(self, X: Any, layout: Layout | None = None) -> Any:
        """Keeps the names of X's variables for `_variables`, and returns X with all its frames in their order."""
        variables = Variables()
        X = variables.arrange("X", X, layout or self._layout())
        self._names = variables.known
        return X

    def _variables(self) -> Variables:
        """Puts later inputs in the order of the fit's."""
        return Variables(vars(self).get("_names") or vars(self).get("feature_names_in_", ()))

    def _in_column_order(self, X: Any) -> Any:
        """Leaves to scikit-learn the names that it checks, which are strings."""
        strings = all(isinstance(name, str) for name in getattr(X, "columns", ()))
        return X if strings and hasattr(self, "feature_names_in_") else self._variables().arrange("X", X, "columns")

    def __setstate__(self, state: Values) -> None:
        """An older pickle lacks the arguments that were added since."""
        arguments = inspect.signature(type(self)).parameters.values()
        super().__setstate__({a.name: a.default for a in arguments if a.default is not a.empty} | state)


class Saved(Estimator):
    """An estimator whose model is one of the command's. A class that sets `_kind` opens the library's files of that kind."""

    _kind: ClassVar[str]
    _classes: ClassVar[dict[str, type["Saved"]]] = {}
    _parts: ClassVar[tuple[str, ...]] = ()  # the attributes that show the model, which itself lies in Go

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
        shown: Values = getattr(self, "_shown", {})
        for name in self._parts:
            if hasattr(self, name) and not np.array_equal(getattr(self, name), shown.get(name, ())):
                self._obey(name)
                self._note_parts()
        return self._model

    def _obey(self, name: str) -> None:
        """Makes the model agree with a part that the user has changed."""
        raise ValueError(f"{name} was changed, but it only shows the fitted model; put it back, or fit again")

    def _note_parts(self) -> None:
        self._shown = {name: np.copy(getattr(self, name)) for name in self._parts if hasattr(self, name)}

    def __setstate__(self, state: Values) -> None:
        super().__setstate__(state)
        if "_model" in state and "_shown" not in state:  # an older pickle
            self._note_parts()

    def _become(self, values: Values) -> None:
        """Takes a model that was fitted or loaded."""
        self._adopt(values)
        self._note_parts()

    def _adopt(self, values: Values) -> None:
        """Sets the attributes of a model."""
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
        variables, given = self._variables(), {"X": X, "calibration": calibration}
        arrays = {name: variables.arrange(name, data, self._layout()) for name, data in given.items()}
        model = self._fitted()  # which must outlive the call, though another thread may replace it
        return self._call("apply", settings, arrays | {"out": out}, model=model.handle)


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

    def _truth(self, y: ArrayLike) -> list[str]:
        self._fitted()
        return names_among(column_or_1d(unmasked(y)), self.classes_)

    def _predicted(self, values: Values) -> Array:
        labels: Array = self.classes_[np.argsort(self._order)[values["labels"].astype(int)]]
        return labels

    def _probabilities(self, values: Values) -> Array:
        probabilities: Array = values["probabilities"][:, self._order]
        return probabilities

    @staticmethod
    def _accuracy(values: Values, sample_weight: ArrayLike | None) -> float:
        return float(accuracy_score(values["truth"], values["labels"], sample_weight=sample_weight))
