"""Calls into the Go library."""

import base64
import ctypes
import functools
import json
import os
import sys
import tempfile
import threading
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
_LARGE = 1 << 23  # numbers whose copy is worth asking the library about
_max_memory = str(16 << 30)


class MemoryLimitError(MemoryError, ValueError):
    """Work was refused, since it would need more memory than `set_max_memory` or the process allows."""


def set_max_memory(limit: float | str | None) -> None:
    """Refuses from now on any work that is estimated to need more: bytes, or a size such as "512MiB".

    It is 16 GiB at first. The process's own limits hold in any case, and None leaves only those.
    """
    global _max_memory
    text = limit if isinstance(limit, str) else f"{min(2**62, 2**62 if limit is None else limit):.0f}"
    call("afford", {}, {}, maxMemory=text)
    _max_memory = text


@functools.cache
def _open() -> tuple[ctypes.CDLL, int]:
    """Starts Go, at first use so that a process may fork until then."""
    library = ctypes.CDLL(str(Path(__file__).with_name("libspdopt.so")))
    handle, pointer, flag = ctypes.c_int64, ctypes.c_void_p, ctypes.c_bool
    signatures: dict[str, list[Any]] = {
        "spdoptNew": [handle],
        "spdoptStart": [None, handle, ctypes.c_char_p, pointer],
        "spdoptWait": [ctypes.c_char_p, handle, ctypes.c_int],
        "spdoptRead": [None, handle, ctypes.c_int, pointer],
        "spdoptAnswer": [None, handle, ctypes.c_double, pointer, ctypes.c_int64],
        "spdoptStep": [flag, handle, pointer, pointer, ctypes.c_int64, ctypes.c_double, ctypes.c_double],
        "spdoptStack": [flag, handle, ctypes.c_int, pointer, pointer, ctypes.c_int, flag, pointer, ctypes.c_int64],
        "spdoptLaunch": [flag, handle, ctypes.c_int, pointer, pointer, pointer],
        "spdoptFree": [None, handle],
        "spdoptForget": [None, handle],
    }
    for name, (result, *arguments) in signatures.items():
        getattr(library, name).restype, getattr(library, name).argtypes = result, arguments
    return library, os.getpid()


def own() -> ctypes.CDLL:
    """The library, unless this process is a fork of the one that started it."""
    library, owner = _open()
    if owner != os.getpid():
        raise RuntimeError(
            "spdopt cannot run in a process that was forked after its first use; "
            "start processes with multiprocessing's 'spawn' method, or with joblib's default"
        )
    return library


def unmasked(data: Any) -> Any:
    """Returns the data, unless some of it is masked, which a plain array would lose."""
    if np.ma.is_masked(data) or isinstance(data, list | tuple) and any(map(np.ma.is_masked, data)):
        raise ValueError("the array has masked values; leave out the samples that have them, or fill them in")
    return data


def numbers(data: ArrayLike) -> Array:
    """Returns float64 or complex128 in C order, which is the array itself if it is that already."""
    a = np.asarray(unmasked(data))
    kind = np.dtype(np.complex128 if a.dtype.kind == "c" else np.float64)
    if a.size > _LARGE and not (a.dtype == kind and a.flags.c_contiguous):
        call("afford", {"bytes": a.size * kind.itemsize}, {})
    return np.require(a, kind, ["C", "A", "E"])


_IN_PIECES = {"centre", "classify", "kmeans", "tangent", "apply"}  # the operations that pass over a large stack


def _is_single_stack(a: Any) -> bool:
    """Whether Go can read it in place, as float32."""
    plain = type(a) in (np.ndarray, np.memmap) and a.dtype == np.float32 and a.flags.c_contiguous and a.flags.aligned
    return plain and a.ndim == 3 and a.shape[1] == a.shape[2] and a.size > 1


def path_of(path: str | os.PathLike[str]) -> str:
    """Go's JSON has bytes in base 64."""
    return base64.b64encode(os.fsencode(os.path.expanduser(path))).decode()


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
    offers: Mapping[str, str] | None = None,
    **more: object,
) -> Values:
    """Runs one operation, and returns its values and arrays. Its questions go to `answer`, on this thread.

    offers: the caller's words for each of the library's settings that it has, with {} for the value.
    """
    library = own()
    pieces = operation in _IN_PIECES
    given: dict[str, Any] = {
        name: a if pieces and name == "X" and _is_single_stack(a) else numbers(a) for name, a in arrays.items() if a is not None
    }
    for name, value in settings.items():
        if isinstance(value, float | np.floating) and not np.isfinite(value):
            raise ValueError(f"the setting {name} is {value}; it must be finite")
    request = {
        "operation": operation,
        "settings": settings,
        "arrays": [
            {"name": name, "shape": a.shape, "complex": a.dtype.kind == "c", "single": a.dtype == np.float32}
            for name, a in given.items()
        ],
        "pieces": pieces,
        "offers": {"max-memory": 'try spdopt.set_max_memory("{}")', **(offers or {})},
        "maxMemory": _max_memory,
    }
    text = json.dumps(request | more, default=_plain, allow_nan=False).encode()
    job = library.spdoptNew()
    try:
        library.spdoptStart(job, text, (ctypes.c_void_p * len(given))(*(a.ctypes.data for a in given.values())))
        while (message := _receive(library, job)).get("asks") and answer:
            loss, gradient = answer(message["values"])
            library.spdoptAnswer(job, loss, gradient.ctypes.data, gradient.size)
    except KeyboardInterrupt:
        # One product of large matrices takes seconds. Until it ends, a thread keeps the arrays that it reads.
        threading.Thread(target=lambda job, _: library.spdoptFree(job), args=(job, given), daemon=True).start()
        job = 0
        raise
    finally:
        if job:
            library.spdoptFree(job)
    for note in message.get("notes", ()):
        warnings.warn(note["text"], ConvergenceWarning if note["kind"] == "unsettled" else UserWarning, _outside())
    values: Values = message["values"]
    return values


def report(held: "Model") -> None:
    """Raises the fault of a step that has failed, or warns of a run that has gone astray."""
    fault = call("fault", {}, {}, model=held.handle)
    if "astray" not in fault:
        raise FloatingPointError(fault["diverged"])
    warnings.warn(fault["astray"], RuntimeWarning, _outside())


def _outside() -> int:
    """The level of the stack, seen from our caller, at which this package, scikit-learn or PyTorch was called."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__package__")).startswith(("spdopt", "sklearn", "torch")):
        level, frame = level + 1, frame.f_back
    return level


def _receive(library: ctypes.CDLL, job: int) -> Values:
    while not (text := library.spdoptWait(job, _PATIENCE)):
        pass
    message: Values = json.loads(text)
    if "error" in message:
        kind = MemoryLimitError if "memory" in message else ValueError if "input" in message else RuntimeError
        raise kind(message["error"])
    values = message["values"]
    if "model" in values:
        values["model"] = Model(values["model"])
    for i, a in enumerate(message.get("arrays", ())):
        values[a["name"]] = np.empty(a["shape"], np.complex128 if a["complex"] else np.float64)
        library.spdoptRead(job, i, values[a["name"]].ctypes.data)
    return message


class Model:
    """Something in Go's memory. A fitted model never changes, and pickles as the content of its file."""

    def __init__(self, handle: int) -> None:
        self.handle = handle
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
        call("save", {}, {}, model=self.handle, path=path_of(path))


def restore(content: bytes) -> Model:
    """Undoes pickling. Pickles name this function, so it must stay where it is."""
    if _open()[1] != os.getpid():
        return Model(0)  # whose use raises the error; raised here, it would end a pool's worker and hang its parent
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_bytes(content)
        model: Model = call("load", {}, {}, path=path_of(Path(folder, "model")))["model"]
        return model
