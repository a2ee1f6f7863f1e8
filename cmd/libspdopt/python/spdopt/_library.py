"""Calls into the Go library."""

import ctypes
import functools
import json
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

Array = NDArray[Any]
Values = dict[str, Any]

_PATIENCE = 50  # milliseconds between looks at Ctrl-C


@functools.cache
def _open() -> tuple[ctypes.CDLL, int]:
    """Starts Go, at first use so that a process may fork until then."""
    library = ctypes.CDLL(str(Path(__file__).with_name("libspdopt.so")))
    handle, pointer = ctypes.c_int64, ctypes.c_void_p
    signatures: dict[str, list[Any]] = {
        "spdoptNew": [handle],
        "spdoptStart": [None, handle, ctypes.c_char_p, pointer],
        "spdoptWait": [ctypes.c_char_p, handle, ctypes.c_int],
        "spdoptRead": [None, handle, ctypes.c_int, pointer],
        "spdoptAnswer": [None, handle, ctypes.c_double, pointer, ctypes.c_int64],
        "spdoptFree": [None, handle],
        "spdoptForget": [None, handle],
    }
    for name, (result, *arguments) in signatures.items():
        getattr(library, name).restype, getattr(library, name).argtypes = result, arguments
    return library, os.getpid()


def numbers(data: ArrayLike) -> Array:
    """Returns float64 or complex128 in C order, which is the array itself if it is that already."""
    return np.require(data, np.complex128 if np.iscomplexobj(data) else np.float64, ["C", "A", "E"])


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise ValueError(f"{value!r} cannot be a setting")


def call(
    operation: str,
    settings: Mapping[str, object],
    arrays: Mapping[str, ArrayLike | None],
    *,
    answer: Callable[[Values], tuple[float, Array]] | None = None,
    **more: object,
) -> Values:
    """Runs one operation, and returns its values and arrays. Its questions go to `answer`, on this thread."""
    library, owner = _open()
    if owner != os.getpid():
        raise RuntimeError(
            "spdopt cannot run in a process that was forked after its first use; "
            "start processes with multiprocessing's 'spawn' method, or with joblib's default"
        )
    given = {name: numbers(a) for name, a in arrays.items() if a is not None}
    shapes = [{"name": name, "shape": a.shape, "complex": a.dtype.kind == "c"} for name, a in given.items()]
    request = {"operation": operation, "settings": settings, "arrays": shapes, **more}
    text = json.dumps(request, default=_plain, allow_nan=False).encode()
    job = library.spdoptNew()
    try:
        library.spdoptStart(job, text, (ctypes.c_void_p * len(given))(*(a.ctypes.data for a in given.values())))
        while (message := _receive(library, job)).get("asks") and answer:
            loss, gradient = answer(message["values"])
            library.spdoptAnswer(job, loss, gradient.ctypes.data, gradient.size)
    finally:
        library.spdoptFree(job)
    values: Values = message["values"]
    for note in message.get("notes", ()):
        warnings.warn(note, stacklevel=3)
    if not values.get("converged", True):
        warnings.warn("the iteration did not converge; allow it more steps", ConvergenceWarning, stacklevel=3)
    return values


def _receive(library: ctypes.CDLL, job: int) -> Values:
    while not (text := library.spdoptWait(job, _PATIENCE)):
        pass
    message: Values = json.loads(text)
    if "error" in message:
        raise (ValueError if "input" in message else RuntimeError)(message["error"])
    values = message["values"]
    if "model" in values:
        values["model"] = Model(values["model"], values["takes"])
    for i, a in enumerate(message.get("arrays", ())):
        values[a["name"]] = np.empty(a["shape"], np.complex128 if a["complex"] else np.float64)
        library.spdoptRead(job, i, values[a["name"]].ctypes.data)
    return message


class Model:
    """A fitted model in Go's memory. It never changes, and pickles as the content of its file."""

    def __init__(self, handle: int, takes: str) -> None:
        self.handle, self.takes = handle, takes
        self._library, self._owner = _open()

    def __del__(self, process: Callable[[], int] = os.getpid) -> None:
        if process() == self._owner:
            self._library.spdoptForget(self.handle)

    def __deepcopy__(self, memo: object) -> "Model":
        return self

    def __reduce__(self) -> tuple[Callable[[bytes], "Model"], tuple[bytes]]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(Path(folder, "model"))
            return restore, (Path(folder, "model").read_bytes(),)

    def save(self, path: str | os.PathLike[str]) -> None:
        call("save", {"path": os.fspath(path)}, {}, model=self.handle)

    def apply(self, X: ArrayLike, calibration: ArrayLike | None = None, **settings: object) -> Values:
        arrays = {"X": X, "calibration": calibration}
        if self.takes == "hermitian":
            arrays = {name: np.asarray(a, complex) for name, a in arrays.items() if a is not None}
        return call("apply", settings, arrays, model=self.handle)


def restore(content: bytes) -> Model:
    """Undoes pickling. Pickles name this function, so it must stay where it is."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_bytes(content)
        model: Model = call("load", {"path": str(Path(folder, "model"))}, {})["model"]
        return model
