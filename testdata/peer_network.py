"""The network of ops/layers' example, trained by Riemannian Adam in eager PyTorch.

    peer_network.py FILE    prints JSON: each step's loss, and the median seconds of a step

FILE is JSON with the matrices x, their classes, the start of each weight, and each step's batch.
"""

import json
import pathlib
import statistics
import sys
import time

import torch
from peer import Torch, sym

RATE, DECAY, SCALES = 0.3, 0.03, (1, 1, 1, 0.05, 1)
spectral = Torch().spectral


def power(x: torch.Tensor, p: float) -> torch.Tensor:
    return spectral(x, lambda v: v**p, lambda v: p * v ** (p - 1))


def logm(x: torch.Tensor) -> torch.Tensor:
    return spectral(x, torch.log, torch.reciprocal)


def network(x: torch.Tensor, w: list[torch.Tensor]) -> torch.Tensor:
    x = spectral(w[0].mT @ x @ w[0], lambda v: v.clip(1e-4), lambda v: (v > 1e-4).to(v.dtype))
    x = w[1].mT @ x @ w[1]
    first = x.mean(0)
    root, inverse_root = power(first, 0.5), power(first, -0.5)
    mean = root @ spectral(logm(inverse_root @ x @ inverse_root).mean(0), torch.exp, torch.exp) @ root
    move = power(mean, -0.5) @ power(w[2], 0.5)
    return logm(move.mT @ x @ move).flatten(1) @ w[3] + w[4].flatten()


def project(v: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return v - x @ sym(x.mT @ v)


def main() -> None:
    torch.set_default_dtype(torch.float64)
    given = json.loads(pathlib.Path(sys.argv[1]).read_text())

    def stack(m: dict) -> torch.Tensor:
        return torch.tensor(m["Data"], dtype=torch.float64).reshape(m["N"], m["Rows"], m["Cols"])

    x, classes, w = stack(given["x"]), torch.tensor(given["classes"]), [stack(part)[0] for part in given["start"]]
    factor = torch.linalg.cholesky(w[2])  # the positive definite weight moves in the frame of this
    means, squares, losses, seconds = [torch.zeros_like(p) for p in w], [0.0] * len(w), [], []
    for t, batch in enumerate(torch.tensor(given["batches"])):
        start = time.perf_counter()
        w = [p.detach().requires_grad_() for p in w]
        loss = torch.nn.functional.cross_entropy(network(x[batch], w), classes[batch])
        gradients = torch.autograd.grad(loss, w)
        size = RATE / (1 + DECAY * t) * (1 - 0.999 ** (t + 1)) ** 0.5 / (1 - 0.9 ** (t + 1))
        with torch.no_grad():
            for k, g in enumerate(gradients):
                g = project(g, w[k]) if k < 2 else factor.mT @ sym(g) @ factor if k == 2 else SCALES[k] * g
                means[k] = 0.9 * means[k] + 0.1 * g
                squares[k] = 0.999 * squares[k] + 0.001 * ((g * g).sum() if k < 3 else g * g)
                step = (-size * means[k] / squares[k] ** 0.5).nan_to_num(0)
                if k < 2:
                    u, _, vt = torch.linalg.svd(w[k] + step, full_matrices=False)
                    w[k] = u @ vt
                    means[k] = project(means[k], w[k])
                elif k == 2:
                    factor = factor @ torch.linalg.matrix_exp(step / 2)
                    w[k] = factor @ factor.mT
                else:
                    w[k] = w[k] + SCALES[k] * step
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"losses": losses, "seconds": statistics.median(seconds)}))


if __name__ == "__main__":
    main()
