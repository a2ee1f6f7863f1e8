"""Opens the files of the commands."""

import os
from typing import Any

from ._base import Saved
from ._learned import LearnedOptimizer
from ._library import call, path_of


def load(path: str | os.PathLike[str]) -> Any:
    """Returns the fitted estimator or learned optimizer of a file that a command or `save` wrote. That of k-means is an MDM."""
    values = call("load", {}, {}, path=path_of(path))
    if values["kind"] == "optimizer":
        return LearnedOptimizer(values["name"], values["dim"], values["model"])
    fitted = Saved._classes[values["kind"]]._like(values["settings"], values)
    fitted._become(values)
    return fitted
