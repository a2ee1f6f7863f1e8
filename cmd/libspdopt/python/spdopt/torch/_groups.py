"""What a group of parameters says, and which of them are stepped together."""

import difflib
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from ._parameter import Parameter

Group = dict[str, Any]

# The keys of a classical solver's settings, and their names in the library.
SETTINGS = {"lr": "rate", "decay": "decay", "bound": "bound", "momentum": "momentum", "average": "average"}
KEYS = {*SETTINGS, "method", "geometry", "rank", "maximize", "weight_decay"}

# Settings of PyTorch's optimizers that ours have no use for.
FOREIGN = {"betas", "eps", "amsgrad", "nesterov", "dampening", "alpha", "rho", "centered", "differentiable", "capturable"}


def is_ours(group: Group) -> bool:
    """Whether the group is not one of the other optimizer's."""
    return "geometry" in group


def check_keys(group: Group) -> None:
    """Refuses a setting that would be ignored. Any other key, such as a name, is the user's own."""
    for key in group.keys() - KEYS - {"rate", "params", "param_names", "name"}:
        if key in FOREIGN and group[key]:
            raise ValueError(f"{key!r} is a setting of another optimizer; ours are {', '.join(sorted(KEYS))}")
        if meant := difflib.get_close_matches(str(key), KEYS, 1, 0.8):
            raise ValueError(f"there is no setting {key!r}; is {meant[0]!r} meant?")


def name_the_rate(group: Group) -> None:
    """Moves a rate that is given as "rate" to "lr", where schedulers look for it."""
    if (rate := group.pop("rate", None)) is not None:
        group["lr"] = rate


def split(group: Group) -> tuple[Group | None, Group | None]:
    """Parts the marked parameters from the rest. A group that names a geometry or a method is all ours."""
    entries = group["params"]
    entries = [entries] if isinstance(entries, torch.Tensor) else entries
    if isinstance(entries, set):
        raise TypeError("the parameters must be in an ordered collection, and not in a set")

    ours, rest = [], []
    for entry in entries:
        p = entry[1] if isinstance(entry, tuple) else entry
        if isinstance(p, Parameter) or group.keys() & {"geometry", "method"}:
            ours.append(entry)
        else:
            rest.append(entry)

    if not rest:
        return (group | {"params": ours} if ours else None), None
    shared = {key: value for key, value in group.items() if key not in FOREIGN and key not in SETTINGS}
    return (shared | {"params": ours} if ours else None), group | {"params": rest}


class Members(NamedTuple):
    """One parameter, or a mean with its covariance."""

    params: list[torch.Tensor]
    geometry: str
    rank: int | None


def members_of(group: Group) -> Iterator[Members]:
    params = list(group["params"])
    while params:
        first = params[0]
        geometry = str(getattr(first, "geometry", None) or group["geometry"] or "affine-invariant").lower()
        size = 2 if geometry == "gaussian" else 1

        yield Members(params[:size], geometry, getattr(first, "rank", None) or group["rank"])
        del params[:size]
