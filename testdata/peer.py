"""The paper, frame and specialist optimizers in PyTorch and JAX: a speed reference and an oracle.

    peer.py bench [--cases a,b] [--archs paper,frame] [--backends torch,jax]   one JSON line a result
    peer.py golden DIR                                                         meta-gradients to test against

Set-up: micromamba create -y -p DIR -c conda-forge python=3.12 pytorch-cpu jax safetensors
Everything runs on all cores, in float64 unless --dtype says float32. The peer is written to be fast: it is batched, JAX compiles the
whole meta-step, and each inner step evaluates the loss and its gradient once.
The architectures frame-second and specialist-second are differentiated through the loss's gradient.
"""

import argparse
import json
import pathlib
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import peer_specialist

Array = Any  # of NumPy, PyTorch or JAX
Arrays = dict[str, Array]
Case = tuple[str, int, int, int]

# name: (task, d, m, n). The paper's sizes; for clustering m is the number of centres.
CASES = {
    "nearness-2": ("nearness", 2, 128, 256),
    "nearness-32": ("nearness", 32, 128, 256),
    "clustering-5": ("clustering", 5, 20, 512),
    "similarity-128": ("similarity", 128, 12, 160),
    "similarity-24": ("similarity", 24, 6, 160),  # the main job's
}
UNROLL, RADIUS, MARGIN, ETA0 = 5, 2.0, 1.0, 0.01


def sym(x: Array) -> Array:
    return (x + x.mT) / 2


def divided_differences(xp: ModuleType, lam: Array, f: Callable, df: Callable) -> Array:
    a, b = lam[..., :, None], lam[..., None, :]
    tie = abs(a - b) <= 1e-6 * (abs(a) + abs(b)) + 1e-12
    return xp.where(tie, df((a + b) / 2), (f(a) - f(b)) / xp.where(tie, 1.0, a - b))


class Torch:
    def __init__(self) -> None:
        import torch

        self.xp, self.array, self.sigmoid = torch, torch.tensor, torch.sigmoid
        self.eigvalsh = torch.linalg.eigvalsh

        class Spectral(torch.autograd.Function):
            @staticmethod
            def forward(ctx: Any, x: Array, f: Callable, df: Callable) -> Array:
                lam, u = torch.linalg.eigh(x)
                ctx.saved = lam, u, f, df
                return (u * f(lam)[..., None, :]) @ u.mT

            @staticmethod
            def backward(ctx: Any, g: Array) -> tuple:
                lam, u, f, df = ctx.saved
                return u @ (divided_differences(torch, lam, f, df) * (u.mT @ sym(g) @ u)) @ u.mT, None, None

        self.spectral = Spectral.apply

    def stop(self, x: Array) -> Array:
        return x.detach()

    def values_and_grad(self, f: Callable, x: Array) -> tuple[Array, Array]:
        x = x.detach().requires_grad_()
        y = f(x)
        return y.detach(), self.xp.autograd.grad(y.sum(), x)[0]

    def live_gradient(self, f: Callable, x: Array) -> tuple[Array, Array]:
        x = x if x.requires_grad else x.clone().requires_grad_()
        y = f(x)
        return y, self.xp.autograd.grad(y.sum(), x, create_graph=True)[0]

    def meta_step(self, objective: Callable) -> Callable:
        def step(weights: Arrays, data: Arrays) -> tuple[Array, Array, Arrays]:
            leaves = {k: v.detach().requires_grad_() for k, v in weights.items()}
            value, last = objective(leaves, data)
            grads = self.xp.autograd.grad(value, list(leaves.values()), materialize_grads=True)
            return value.detach(), last.detach(), dict(zip(leaves, grads, strict=True))

        return step


class Jax:
    def __init__(self) -> None:
        import jax

        jax.config.update("jax_enable_x64", True)
        self.jax, self.xp, self.array = jax, jax.numpy, jax.numpy.asarray
        self.sigmoid, self.stop, self.eigvalsh = jax.nn.sigmoid, jax.lax.stop_gradient, jax.numpy.linalg.eigvalsh

        def forward(x: Array, f: Callable, df: Callable) -> tuple:
            lam, u = jax.numpy.linalg.eigh(x)
            return (u * f(lam)[..., None, :]) @ u.mT, (lam, u)

        def backward(f: Callable, df: Callable, saved: tuple[Array, ...], g: Array) -> tuple:
            lam, u = saved
            return (u @ (divided_differences(jax.numpy, lam, f, df) * (u.mT @ sym(g) @ u)) @ u.mT,)

        self.spectral = jax.custom_vjp(lambda x, f, df: forward(x, f, df)[0], nondiff_argnums=(1, 2))
        self.spectral.defvjp(forward, backward)

    def values_and_grad(self, f: Callable, x: Array) -> tuple[Array, Array]:
        return self.live_gradient(f, self.stop(x))

    def live_gradient(self, f: Callable, x: Array) -> tuple[Array, Array]:
        y, pull = self.jax.vjp(f, x)
        return y, pull(self.xp.ones_like(y))[0]

    def meta_step(self, objective: Callable) -> Callable:
        def step(weights: Arrays, data: Arrays) -> tuple[Array, Array, Arrays]:
            (value, last), grads = self.jax.value_and_grad(objective, has_aux=True)(weights, data)
            return value, last, grads

        compiled = self.jax.jit(step)
        return lambda weights, data: self.jax.block_until_ready(compiled(weights, data))


def losses(b: "Torch | Jax", task: str, point: Array, data: Arrays, t: int) -> Array:
    """One loss for each of the m matrices, on mini-batch t."""
    xp = b.xp
    if task == "nearness":
        x = data["x"][t]
        r = point @ data["a"] - data["eye"]
        return ((r @ (x.mT @ x / len(x))) * r).sum((1, 2))
    if task == "clustering":
        z, member = data["z"][t], data["member"][t]
        lam = b.eigvalsh(z @ point[data["label"][t]] @ z)
        return (xp.log(lam) ** 2).sum(1) @ member / member.sum(0)
    x, same, other = data["x"][t], data["same"][t], data["other"][t]
    gram = x @ point @ x.mT
    norms = xp.diagonal(gram, 0, 1, 2)
    squared = norms[:, :, None] + norms[:, None, :] - 2 * gram
    gap = xp.clip(MARGIN - xp.sqrt(squared * other + (1 - other)), 0, None)
    return (squared * same).sum((1, 2)) / same.sum() + (gap**2 * other).sum((1, 2)) / other.sum()


def cell(b: "Torch | Jax", wx: Array, wh: Array, x: Array, c: Array, h: Array) -> tuple[Array, Array]:
    """Eq. 11. The gates are stacked in the order forget, input, output, candidate."""
    z = wx.mT @ x[:, None] @ wx + wh.mT @ h[:, None] @ wh
    c = b.sigmoid(z[:, 0]) * c + b.sigmoid(z[:, 1]) * b.xp.tanh(z[:, 3])
    return c, b.sigmoid(z[:, 2]) * b.xp.tanh(c)


def bounded(b: "Torch | Jax", s: Array, radius: float = RADIUS) -> Array:
    size = b.xp.sqrt(((s @ s) ** 2).sum((1, 2)) + 1e-300)
    return s / b.xp.sqrt(1 + size / radius**2)[:, None, None]


def update(b: "Torch | Jax", arch: str, w: Arrays, iterate: Array, grad: Array, state: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
    """One inner step. The iterate is M for `paper`, and a factor A of M = A A' for `frame`."""
    xp = b.xp
    cl, hl, cs, hs = state
    if arch == "paper":
        cl = cs = xp.tanh(cl * cs)
        hl = hs = hl * hs
    else:
        grad = iterate.mT @ grad @ iterate
    cl, hl = cell(b, w["l.x"], w["l.h"], grad, cl, hl)
    cs, hs = cell(b, w["s.x"], w["s.h"], grad, cs, hs)
    eta = ETA0 * xp.exp(w["bias"] + w["w"] @ hl @ w["w"])
    direction = -eta[:, None, None] * (w["ws"].mT @ (hs + grad) @ w["ws"])
    if arch == "paper":
        root = b.spectral(iterate, xp.sqrt, lambda lam: 0.5 / xp.sqrt(lam))
        iterate = sym(root @ b.spectral(sym(bounded(b, root @ direction @ root)), xp.exp, xp.exp) @ root)
    else:
        iterate = iterate @ b.spectral(sym(bounded(b, direction)) / 2, xp.exp, xp.exp)
    return iterate, (cl, hl, cs, hs)


def meta_objective(b: "Torch | Jax", arch: str, task: str) -> Callable:
    """Mean over the m matrices of the sum over steps of the loss (`paper`) or its logarithm (`frame`)."""

    def point(iterate: Array) -> Array:
        return iterate if arch == "paper" else iterate @ iterate.mT

    def objective(w: Arrays, data: Arrays) -> tuple[Array, Array]:
        iterate = data["start"]
        state, total = (iterate * 0,) * 4, 0
        _, grad = b.values_and_grad(lambda p: losses(b, task, p, data, 0), point(iterate))
        for t in range(1, UNROLL + 1):
            iterate, state = update(b, arch, w, iterate, sym(grad), state)
            m = point(iterate)
            loss, grad = b.values_and_grad(lambda p, t=t: losses(b, task, p, data, t), m)
            # The next step's input gradient is also this loss's contribution to the meta-gradient.
            linear = (grad * (m - b.stop(m))).sum((1, 2))
            total = total + (loss + linear if arch == "paper" else b.xp.log(loss) + linear / loss).mean()
        return total, point(iterate)

    return objective


def second_order_objective(b: "Torch | Jax", arch: str, task: str) -> Callable:
    """The same for `frame` and `specialist`, with no gradient held constant. A specialist is scored at its running mean."""

    def objective(w: Arrays, data: Arrays) -> tuple[Array, Array]:
        factor = result = data["start"]
        cells, total = (factor * 0,) * 4, 0
        memory = peer_specialist.Memory(b, factor, w["whitener"]) if arch == "specialist" else None
        _, grad = b.live_gradient(lambda p: losses(b, task, p, data, 0), factor @ factor.mT)
        for t in range(1, UNROLL + 1):
            if memory is None:
                factor, cells = update(b, arch, w, factor, sym(grad), cells)
            else:
                shift, step, share, cells = peer_specialist.move(b, w, memory, factor, sym(grad), cells, cell, bounded)
                factor = (factor + shift) @ b.spectral(sym(step) / 2, b.xp.exp, b.xp.exp)
                result = result + share * (factor - result)
            loss, grad = b.live_gradient(lambda p, t=t: losses(b, task, p, data, t), factor @ factor.mT)
            if memory is not None:
                loss = losses(b, task, result @ result.mT, data, t)
            total = total + b.xp.log(loss).mean()
        return total, factor @ factor.mT

    return objective


def problem(task: str, d: int, m: int, n: int, seed: int = 0) -> tuple[Arrays, Arrays]:
    rng = np.random.default_rng(seed)
    steps = UNROLL + 1

    def orthogonal(*shape: int) -> Array:
        return np.linalg.qr(rng.normal(size=(*shape, d, d)))[0]

    def spd(low: float, high: float, *shape: int) -> Array:
        q = orthogonal(*shape)
        return sym((q * np.exp(rng.uniform(np.log(low), np.log(high), (*shape, 1, d)))) @ q.mT)

    weights = {name: orthogonal(4) for name in ("l.x", "l.h", "s.x", "s.h")}
    weights |= {"ws": np.eye(d) + 0.1 * rng.normal(size=(d, d)) / d**0.5, "w": rng.normal(size=d) / d, "bias": np.zeros(1)}
    data = {"start": spd(0.5, 2, m)}
    data["start"][0] = np.eye(d)
    if task == "nearness":
        data |= {"a": spd(1, 10, m), "x": rng.normal(size=(steps, n, d)), "eye": np.eye(d)}
    elif task == "clustering":
        label = np.stack([rng.permutation(np.arange(n) % m) for _ in range(steps)])
        data |= {"z": spd(0.3, 1, steps, n), "label": label, "member": np.eye(m)[label]}
    else:
        label = np.stack([rng.permutation(np.arange(n) % min(10, n // 2)) for _ in range(steps)])
        same = (label[:, :, None] == label[:, None, :]).astype(float)
        data |= {"x": rng.normal(size=(steps, n, d)) / (2 * d) ** 0.5, "label": label, "same": same - np.eye(n), "other": 1 - same}
    return weights, data


def prepare(b: "Torch | Jax", arch: str, case: Case, dtype: str = "float64") -> tuple[Arrays, Arrays, Callable]:
    weights, data = problem(*case)
    if arch == "specialist-second":
        weights |= peer_specialist.weights(case[1])
    name, _, second = arch.partition("-")
    step = b.meta_step((second_order_objective if second else meta_objective)(b, name, case[0]))
    arguments = [{k: b.array(v.astype(dtype) if v.dtype == float else v) for k, v in group.items()} for group in (weights, data)]
    return weights, data, lambda: step(*arguments)


def bench(args: argparse.Namespace) -> None:
    for backend in args.backends.split(","):
        b = {"torch": Torch, "jax": Jax}[backend]()
        for name in args.cases.split(","):
            for arch in args.archs.split(","):
                run = prepare(b, arch, CASES[name], args.dtype)[2]
                value, times = float(run()[0]), []
                while len(times) < 3 or sum(times) < args.seconds:
                    start = time.perf_counter()
                    run()
                    times.append(time.perf_counter() - start)
                ms = round(1e3 * float(np.median(times)), 3)
                print(json.dumps({"case": name, "arch": arch, "backend": backend, "ms_per_meta_step": ms, "objective": value}), flush=True)


def golden(args: argparse.Namespace) -> None:
    from safetensors.numpy import save_file

    b, folder = Torch(), pathlib.Path(args.dir)
    folder.mkdir(parents=True, exist_ok=True)
    for case in (("nearness", 3, 2, 6), ("clustering", 4, 3, 9), ("similarity", 5, 2, 8)):
        for arch in ("paper", "frame", "frame-second", "specialist-second"):
            weights, data, run = prepare(b, arch, case)
            value, last, grads = run()
            tensors = {"objective": value.numpy().reshape(1), "last": last.numpy()}
            tensors |= {f"weight.{k}": v for k, v in weights.items()} | {f"grad.{k}": v.numpy() for k, v in grads.items()}
            tensors |= {f"data.{k}": v for k, v in data.items() if k not in ("eye", "member", "same", "other")}
            save_file({k: np.ascontiguousarray(v) for k, v in tensors.items()}, folder / f"{case[0]}-{arch}.safetensors")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("bench")
    command.add_argument("--cases", default=",".join(CASES))
    command.add_argument("--archs", default="paper,frame")
    command.add_argument("--backends", default="torch,jax")
    command.add_argument("--dtype", default="float64", choices=("float64", "float32"))
    command.add_argument("--seconds", type=float, default=1.5, help="least time measured for each result")
    command.set_defaults(run=bench)
    command = commands.add_parser("golden")
    command.add_argument("dir")
    command.set_defaults(run=golden)
    arguments = parser.parse_args()
    arguments.run(arguments)
