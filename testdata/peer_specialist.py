"""One step of the specialist for peer.py, from the formulas in internal/rules.

Of the guard it has only the least share of a point in the result, as nothing else of it acts in these few calm steps.
Each number of a problem has the shape [problems, 1, 1]. What the optimizer only observes passes no gradient.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any
TINY, UNITS, FEATURES, OUTPUTS = 1e-300, 32, 44, 12


def weights(d: int) -> dict[str, Array]:
    """What a specialist has beside the matrix cells. The outputs are small, so that no gradient is clipped."""
    rng = np.random.default_rng(1)
    whitener = np.eye(d) + 0.2 * np.tril(rng.normal(size=(d, d))) / d**0.5
    return {
        "cell.x": rng.normal(size=(4, FEATURES, UNITS)) / FEATURES**0.5,
        "cell.h": rng.normal(size=(4, UNITS, UNITS)) / UNITS**0.5,
        "out.x": 0.05 * rng.normal(size=(FEATURES, OUTPUTS)),
        "out.h": 0.1 * rng.normal(size=(UNITS, OUTPUTS)),
        "whitener": whitener,
        "whitener.inverse": np.linalg.inv(whitener),
    }


def dot(a: Array, b: Array) -> Array:
    return (a * b).sum((1, 2))[:, None, None]


def length(a: Array) -> Array:
    return (dot(a, a) ** 0.5).clip(TINY, None)


def squash(x: Array) -> Array:
    return x / (1 + x * x) ** 0.5


class Memory:
    """The state of the general optimizer, from the start of a run."""

    def __init__(self, b: Any, factor: Array, whitener: Array) -> None:
        self.xp, self.d, self.t = b.xp, factor.shape[1], 0
        zeros, zero = b.stop(factor) * 0, b.stop(factor)[:, :1, :1] * 0
        self.eye = b.xp.eye(self.d, dtype=factor.dtype) + zeros
        self.step = self.drift = self.direction = self.g = self.whitened = self.mean = self.sum = self.left_direction = zeros
        self.p, self.b = self.eye, b.stop(whitener) + zeros
        self.cell = self.hidden = b.xp.concatenate([zero] * UNITS, 2)
        self.outputs = self.log_rate = self.settled = self.age = self.variance = self.left_turn = zero
        self.trace = self.turn = self.descent = self.secants = self.curvature = self.isotropy = self.arrival = zero

    def tick(self, g: Array) -> list[Array]:
        """Advances the clock, and returns its features."""
        xp, log_norm = self.xp, self.xp.log(length(g))
        if self.t == 0:
            self.level = self.mark = self.log_norm = self.fast = self.slow = log_norm
            self.unit = 0.5 * self.d**0.5 / length(g)
        pace = 1 / (3 + self.age / 4)
        rise = pace * (log_norm - self.level).clip(-20, 20)
        self.level = self.level + rise
        keep, size = (1 - pace) * xp.exp(-rise), xp.exp(log_norm - self.level)
        self.sum, self.variance = keep * self.sum + size * g / length(g), keep**2 * self.variance + size**2
        signal = dot(self.sum, self.sum) / self.variance
        fall = (self.mark - self.level - 1).clip(0, None)
        self.mark = self.mark + 0.02 * (self.level - self.mark).clip(0, None) - fall
        self.age = (self.age * xp.exp(-2 * fall) + (2 - signal).clip(None, 1)).clip(0, None)
        return [1 / (1 + self.age / 5), 1 / (1 + self.age / 50), squash(xp.log(signal + 1e-3))]

    def say(self) -> Array:
        return 10 / self.age.clip(10, None)

    def observe(self, g: Array, whitened: Array, stop: Callable) -> tuple[list[Array], Array]:
        """Returns the features of the frame and the step size of a running mean, and moves the whitener P."""
        log, exp, root, t = self.xp.log, self.xp.exp, self.d**0.5, self.t
        s, v, log_rate = stop(self.step), stop(self.drift), stop(self.log_rate)
        gain, log_norm, step = length(whitened) / length(g), log(length(g)), length(s)
        g, whitened, s, one = g / length(g), whitened / length(whitened), s / step, step * 0 + 1
        reach = log(self.unit) + log_norm + log_rate
        turn, descent, whitened_turn = dot(g, self.g), dot(g, self.mean) / length(self.mean), dot(whitened, self.whitened)
        along, before, ratio = dot(g, s), dot(self.g, s), exp(self.log_norm - log_norm)
        change = (1 - 2 * ratio * turn + ratio**2).clip(1e-12, None) ** 0.5
        secant, overshoot = ((along - ratio * before) / change).clip(-1, 1), reach + log(change) - log(step)
        if t > 0:
            weight = ((step / root) ** 3).clip(None, 1)
            self.secants = self.secants * exp(-2 * step / root) + weight
            share = self.say() ** 2 * weight / self.secants
            self.curvature = self.curvature + share * (overshoot - log_rate - self.curvature)
            self.isotropy = self.isotropy + share * (secant - self.isotropy)
            self.arrival = self.arrival + share * (t - self.arrival)
        newton, near, trace, square = log_rate + self.curvature, (t - self.arrival).clip(1, None), dot(g, self.eye) / root, whitened @ whitened
        features = [
            *(one, turn, squash(log(1.0001 - self.isotropy) / 3 + 1), whitened_turn, along, before, descent, dot(whitened, s)),
            *(dot(g, v) / length(v), dot(g, whitened), secant, self.isotropy),
            *(squash(8 * x) for x in (along, whitened_turn, self.turn, self.descent)),
            *(4 * length(self.mean) - 1, 2 * squash((log_norm - self.log_norm) / 2), squash(log_norm - self.fast)),
            *(squash((self.fast - self.slow) / 2), squash(overshoot / 2), squash((reach - math.log(root)) / 3)),
            *(squash(log(step / root) / 3), squash((log(length(v)) - reach) / 3), 2 * squash(newton / 4), 2 * squash((newton + log(near)) / 2)),
            *(abs(trace), trace * self.trace, trace * dot(s, self.eye) / root, length(square), squash(log(length(self.p) / root) / 2)),
            *(one / root, one / (1 + t), one / (1 + t / 20), one / (1 + t / 200), squash(log(1 + stop(self.settled)) / 3)),
        ]
        self.g, self.whitened, self.mean, self.log_norm, self.trace = g, whitened, 0.95 * self.mean + 0.05 * g, log_norm, trace
        self.fast, self.slow = self.fast + 0.3 * (log_norm - self.fast), self.slow + 0.05 * (log_norm - self.slow)
        self.turn, self.descent = self.turn + 0.1 * (turn - self.turn), self.descent + 0.05 * (descent - self.descent)

        leaky = square + self.p / (30 * self.d)
        pace = (1.5 / (t + 8) + 0.5 * step / root).clip(None, 0.3) / length(leaky)
        f = gain.clip(1e-4, 1e4) ** -0.125 * ((1 + pace * dot(square, leaky)) * self.eye - pace * leaky)
        self.p = f @ self.p @ f
        return features, self.unit * exp(self.xp.minimum(-self.curvature - log(near), log_rate + 5))

    def observe_left(self, grad: Array, factor: Array, step: Array) -> tuple[list[Array], Array, Array]:
        """Returns the left step's features, its unit and a bound on its eigenvalues, and moves the whitener B."""
        xp, root = self.xp, self.d**0.5
        x, pulled, frame = self.b.mT @ grad @ self.b, self.b.mT @ grad @ factor, length(factor.mT @ grad @ factor)
        white, turn = x / length(x), (dot(grad @ factor, self.left_direction) / length(pulled)).clip(-1, 1)
        peakedness, unit = length(white @ white), (frame / length(x)) ** self.say()
        features = [turn, squash(8 * self.left_turn), dot(white, self.eye) / root, peakedness]
        features.append(squash(xp.log(length(pulled) ** 2 / length(x) / frame)))
        self.left_direction, self.left_turn = self.b @ pulled / length(pulled), self.left_turn + 0.1 * (turn - self.left_turn)
        pace = (3 / (self.t + 12) + 0.5 * length(step) / root).clip(None, 0.25)
        self.b = self.b @ xp.linalg.inv(xp.linalg.cholesky((pace * self.d * white @ white + (1 - pace) * self.eye) / unit)).mT
        return features, unit, length(x) * peakedness**0.5


def move(b: Any, w: dict[str, Array], m: Memory, factor: Array, grad: Array, cells: tuple, cell: Callable, bounded: Callable) -> tuple:
    """Returns the left shift, the step in the frame, the new factor's share in the result, and the cells' state."""
    xp, stop, sigmoid = b.xp, b.stop, b.sigmoid
    whitener, inverse = stop(w["whitener"]), stop(w["whitener.inverse"])
    x = whitener.mT @ stop(grad) @ whitener
    size, fade = length(x) / m.d, 1 / (1 + (m.age / 8) ** 2)
    x = x / size
    cl, hl = cell(b, w["l.x"], w["l.h"], x, *cells[:2])
    cs, hs = cell(b, w["s.x"], w["s.h"], x, *cells[2:])
    boost = fade * (w["bias"] + w["w"] @ hl @ w["w"])[:, None, None]
    grad = grad + fade * size * inverse.mT @ (w["ws"].mT @ (hs + x) @ w["ws"] - x) @ inverse

    g, said = factor.mT @ grad @ factor, m.say()
    whitened, left = m.p @ g @ m.p, m.b @ m.b.mT @ grad @ factor
    clock = m.tick(stop(g))
    frame, averaging = m.observe(stop(g), stop(whitened), stop)
    more, left_unit, reach = m.observe_left(stop(grad), stop(factor), stop(m.step))
    m.t += 1

    features = xp.concatenate(frame + clock + more, 2)
    z = features[:, None] @ w["cell.x"] + m.hidden[:, None] @ w["cell.h"]
    m.cell = sigmoid(z[:, 0]) * m.cell + sigmoid(z[:, 1]) * xp.tanh(z[:, 3])
    m.hidden = sigmoid(z[:, 2]) * xp.tanh(m.cell)
    heed = m.say() * 20 / m.age.clip(20, None)
    m.outputs = heed * (features @ w["out.x"] + m.hidden @ w["out.h"]) + (1 - heed) * m.outputs
    rate, settle, whiten, trace, gain, average, change, momentum, memory, drift, left_gain, window = (
        m.outputs[:, :, k : k + 1] for k in range(OUTPUTS)
    )

    m.settled = sigmoid(settle) * (m.settled + 1)
    m.log_rate = m.log_rate + m.say() ** 2 * 2.5 * xp.tanh(rate) / (1 + m.settled) + 0.7 * xp.log(m.say() / said)
    eta, average = m.unit * xp.exp(m.log_rate + boost), sigmoid(3 * average)
    direction = sigmoid(whiten) * whitened + sigmoid(-whiten) * (g + (xp.exp(trace) - 1) * dot(g, m.eye) / m.d * m.eye)
    m.drift = sigmoid(memory) * m.drift - eta * direction
    u = -eta * xp.exp(gain) * (direction + xp.tanh(change) * (direction - m.direction)) + sigmoid(momentum) * m.step + sigmoid(drift) * m.drift
    m.step, m.direction = bounded(b, (1 - average) * u - average * averaging * (1 + m.age / 300) ** 0.3 * g, 3.0), direction

    left_rate = (1 - average) * eta * xp.exp(left_gain) * left_unit / 2
    noisy = (m.age - 2).clip(0, None)
    least = noisy * (0.02 + 0.3 * m.age / (m.age + 500))
    share = 1 / (1 + least + (0.8 * noisy - least) * sigmoid(window))
    left_rate = left_rate / (1 + (left_rate * reach / 0.8) ** 2) ** 0.5

    moved = length(m.step @ m.step) / length(m.step) + 2 * left_rate * reach
    share = share + stop(((moved**2 / 10).clip(None, 1) - share).clip(0, None))
    return -left_rate * left, m.step, share, (cl, hl, cs, hs)
