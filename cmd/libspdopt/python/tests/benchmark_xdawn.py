"""Times xDAWN with LDA beside pyRiemann's pipeline. Its argument is a folder with the epochs x.npy and their labels y.npy."""

import sys
import timeit

import numpy as np
from pyriemann import estimation, tangentspace
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.pipeline import Pipeline, make_pipeline

import spdopt

X, y = np.load(f"{sys.argv[1]}/x.npy").astype(float), np.load(f"{sys.argv[1]}/y.npy")


def measure(pipeline: Pipeline) -> str:
    def chances() -> np.ndarray:
        return pipeline.fit(X[:512], y[:512]).predict_proba(X[512:])[:, 1]

    seconds = np.median(timeit.repeat(chances, number=1, repeat=21))
    return f"{1000 * seconds:.1f} ms, AUC {roc_auc_score(y[512:], chances()):.3f}, {balanced_accuracy_score(y[512:], chances() > 0.5):.1%}"


lda = LinearDiscriminantAnalysis("lsqr", "auto", [0.5, 0.5])
print("pyRiemann", measure(make_pipeline(estimation.XdawnCovariances(2), tangentspace.TangentSpace(), lda)))
print("in two steps", measure(make_pipeline(spdopt.XdawnCovariances(2), spdopt.TangentLDA())))
print("in one", measure(make_pipeline(spdopt.TangentLDA(epochs="xdawn"))))
