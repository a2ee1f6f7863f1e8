import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

Array = NDArray[Any]
Labelled = tuple[Array, Array]
ROOT = Path(__file__).resolve().parents[4]
DATA = ROOT / "testdata"


def labels_in(name: str) -> Array:
    return np.loadtxt(DATA / name, dtype=str, skiprows=1)


@pytest.fixture
def emg() -> Labelled:
    return np.load(DATA / "emg.npy"), labels_in("emg_labels.csv")


@pytest.fixture
def epochs() -> Labelled:
    return np.load(DATA / "epochs.npy").astype(float), labels_in("epochs_labels.csv")


@pytest.fixture(scope="session")
def program(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("bin") / "spdopt"
    subprocess.run(["go", "build", "-o", path, "./cmd/spdopt"], cwd=ROOT, check=True)
    return path


@pytest.fixture
def command(program: Path) -> Callable[..., str]:
    return lambda *words: subprocess.run([program, *words], check=True, capture_output=True, text=True).stdout
