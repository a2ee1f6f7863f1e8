"""Times the graphical lasso beside scikit-learn's. DIR has bci4_2a_s09/train_x.npy and cub10/x.npy."""

import sys
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.covariance import GraphicalLasso
from sklearn.datasets import load_breast_cancer, load_wine

import spdopt

eeg = np.load(Path(sys.argv[1], "bci4_2a_s09/train_x.npy")).mean(0, float)
birds = np.load(Path(sys.argv[1], "cub10/x.npy"))[::6, :200].astype(float)
covariances = {
    "breast cancer": np.corrcoef(load_breast_cancer().data.T),
    "raw breast cancer": np.cov(load_breast_cancer().data.T),
    "raw wine": np.cov(load_wine().data.T),
    "EEG": eeg / np.sqrt(np.outer(eeg.diagonal(), eeg.diagonal())),
    "CUB": np.corrcoef(birds[:, birds.std(0) > 0].T),
}
for name, S in covariances.items():
    for alpha in 0.3, 0.1, 0.01, 0.001:
        ours, theirs = (kind(alpha, covariance="precomputed") for kind in (spdopt.GraphicalLasso, GraphicalLasso))
        seconds = min(timeit.repeat(partial(ours.fit, S), number=1, repeat=3))
        with warnings.catch_warnings(record=True) as warned:
            try:
                ratio = min(timeit.repeat(partial(theirs.fit, S), number=1, repeat=3)) / seconds
                verdict = f"takes {ratio:.0f} times as long" + " and does not converge" * bool(warned)
            except FloatingPointError:
                verdict = "raises an error"
        print(f"{name}, {alpha}: a gap of {ours.dual_gap_:.0e} in {seconds:.4f} s; scikit-learn {verdict}")
