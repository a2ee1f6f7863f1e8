"""Prints a line for each public name of the installed package, and for each argument that it takes."""

import inspect
import operator
from collections.abc import Callable

import spdopt


def describe(name: str, function: Callable[..., object]) -> None:
    print(f"python: {name}")
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, p in enumerate(parameters):
        default = "" if p.default is p.empty else f"={p.default!r}"
        print(f"python: {name} {'keyword' if p.kind is p.KEYWORD_ONLY else place} {p.name}{default}")


for name in [*spdopt.__all__, "torch.Optimizer"]:
    describe(name, value := operator.attrgetter(name)(spdopt))
    for method, function in inspect.getmembers(value, inspect.isfunction):
        if not method.startswith("_") and function.__module__.startswith("spdopt"):
            describe(f"{name}.{method}", function)
