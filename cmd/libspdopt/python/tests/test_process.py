"""Errors, signals, threads, forks and memory."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import DATA, Labelled
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import spdopt


def test_bad_input_has_our_message(emg: Labelled, tmp_path: Path) -> None:
    X, y = emg
    fitted, odd, skew = spdopt.MDM().fit(X, y), X.copy(), np.array([[2.0, 1], [0, 2]])
    odd[16] = 1
    for words, job in {
        "matrix 17 has rank 1": lambda: spdopt.MDM().fit(odd, y),
        "three axes": lambda: fitted.predict(X[0]),
        "not empty": lambda: fitted.predict(X[:0]),
        "fitted to 8": lambda: fitted.predict(X[:, :3, :3]),
        "complex": lambda: fitted.predict(X + 0j),
        "143 labels": lambda: spdopt.MDM().fit(X, y[1:]),
        "kullback": lambda: spdopt.gmean(X, metric="kullback"),
        "NaN": lambda: spdopt.sqrtm(X * np.nan),
        "symmetric": lambda: spdopt.expm(skew),
        "square": lambda: spdopt.distance(X[:, :3], X[:, :3]),
        "GiB": lambda: spdopt.pairwise_distance(np.ones((100_000, 1, 1))),
        "no such file": lambda: spdopt.load(tmp_path / "missing"),
        "not a fitted model": lambda: spdopt.load(DATA / "checkpoint-frame.safetensors"),
    }.items():
        with pytest.raises(ValueError, match=words):
            job()
    with pytest.raises(NotFittedError):
        spdopt.MDM().predict(X)


def test_notes_are_warnings(emg: Labelled) -> None:
    X, y = emg
    reference = np.eye(8) - 1 / 8
    with pytest.warns(UserWarning, match="null space of 1 dimension"):
        spdopt.MDM().fit(reference @ X @ reference, y)
    with pytest.warns(ConvergenceWarning):
        spdopt.gmean(X, maxiter=1)


def test_any_layout_is_read_and_left_alone(emg: Labelled) -> None:
    X, y = emg
    X = X.round() + 9 * np.eye(8)
    want, before = spdopt.MDM().fit(X, y).covmeans_, X.copy()
    for other in np.asfortranarray(X), X.astype(">f8"), X.astype(int), X.tolist(), np.repeat(X, 2, axis=0)[::2]:
        assert_array_equal(spdopt.MDM().fit(other, y).covmeans_, want)
    assert_array_equal(X, before)


signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with Ctrl-C ignored


def test_ctrl_c_from_another_thread_stops_long_work() -> None:
    many = np.broadcast_to(np.eye(100), (2000, 100, 100)) + np.random.default_rng(0).uniform(size=(2000, 1, 1))
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        spdopt.pairwise_distance(many)  # which would take minutes
    assert spdopt.distance([[1]], [[np.e]]) == pytest.approx(1)


def test_threads_share_a_model(emg: Labelled) -> None:
    fitted = spdopt.TangentLDA().fit(*emg)
    with ThreadPoolExecutor(8) as pool:
        labels = np.concatenate(list(pool.map(fitted.predict, emg[0][:, np.newaxis])))
    assert_array_equal(labels, fitted.predict(emg[0]))


def run(script: str, folder: Path = DATA) -> str:
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_fork_works_before_first_use_and_is_refused_after() -> None:
    script = """
import os, spdopt
for _ in range(2):
    if not os.fork():
        try:
            print(spdopt.sqrtm([[4]]), flush=True)
        except RuntimeError as error:
            print(error)
        raise SystemExit
    os.wait()
    model = spdopt.TangentSpace().fit([[[1]]])
"""
    assert run(script).startswith("[[2.]]\nspdopt cannot run in a process that was forked")


def test_a_forked_pool_raises_and_does_not_hang() -> None:
    script = """
import multiprocessing, numpy as np, spdopt
fitted = spdopt.TangentSpace().fit(X := np.load("emg.npy"))
try:
    multiprocessing.get_context("fork").Pool(2).map(fitted.transform, [X, X])
except RuntimeError as error:
    print(error)
"""
    assert "forked" in run(script)


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
def test_the_process_limits_are_heeded(tmp_path: Path) -> None:
    script = """
import resource, numpy as np, spdopt
spdopt.set_max_memory(None)
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
mapped = np.lib.format.open_memmap("big.npy", "w+", np.float64, (400, 1000, 1000))
resource.setrlimit(resource.RLIMIT_AS, (held + mapped.nbytes + (2 << 30),) * 2)
for job in spdopt.sqrtm, spdopt.expm, lambda _: spdopt.pairwise_distance(np.ones((25_000, 1, 1))):
    try:
        job(mapped)
    except MemoryError as error:
        print(error)
print(spdopt.pairwise_distance(np.ones((2_000, 1, 1))).shape)
"""
    lines = run(script, tmp_path).splitlines()
    assert ["the process can have" in line for line in lines] == [True, True, True, False]


def test_ctrl_c_does_not_wait_for_one_large_product() -> None:
    script = """
import os, signal, threading, numpy as np, spdopt
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    spdopt.expm(np.ones((4000, 4000)) / 40)
except KeyboardInterrupt:
    print(sum(thread.daemon for thread in threading.enumerate()), spdopt.sqrtm([[4]]))
"""
    assert run(script) == "1 [[2.]]\n"  # the work was still ending


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_stays_flat() -> None:
    script = """
import numpy as np, spdopt
X = np.load("emg.npy")[:8]
for calls in 10_000, 100_000:
    for i in range(calls):
        if i % 10 == 0:
            fitted = spdopt.MDM("euclid").fit(X, range(8))
        fitted.predict(X[:1])
    print(open("/proc/self/statm").read().split()[1])
"""
    before, after = map(int, run(script).split())
    assert (after - before) * os.sysconf("SC_PAGE_SIZE") < 4 << 20


def test_a_mapped_stack_is_passed_over(tmp_path: Path) -> None:
    script = """
import numpy as np, spdopt
roots = np.random.default_rng(0).normal(size=(5000, 32, 40)).astype(np.float32)
np.save("x.npy", roots @ roots.mT)
X = np.load("x.npy", mmap_mode="r")
mean = spdopt.gmean(X.astype(float))
spdopt.set_max_memory("24MiB")
print(np.array_equal(spdopt.gmean(X), mean), np.abs(spdopt.TangentSpace().fit_transform(X).mean(0)).max() < 1e-9)
open("x.npy", "w").close()
try:
    spdopt.gmean(X)
except ValueError as error:
    print(error)
"""
    assert run(script, tmp_path).splitlines() == ["True True", "the array cannot be read; its file may have become shorter"]
