"""The solvers as a PyTorch optimizer."""

import torch

from .._optimizer import Run
from ._optimizer import Optimizer
from ._parameter import Parameter
from ._units import snapshot

__all__ = ["Optimizer", "Parameter"]


def _Unit(run: Run, _shapes: object) -> torch.Tensor:
    """Opens the state in a pickle of release 0.3, which names this."""
    return snapshot(run)
