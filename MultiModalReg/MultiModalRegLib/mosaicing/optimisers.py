"""Optimisers of an objective over the poses of some views."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..geometry import motions
from ..measures.ascent import Ascent
from .graph import twist_scale
from .objectives import Objective


@dataclass(frozen=True)
class StepControl:
    first_step: float = 0.1
    """Of the reach. The first step only probes the factor that the curvature lacks."""
    least_secant: float = 0.05
    """A step along which the slope falls by less than this share tells nothing of the curvature."""
    ridge: float = 1e-6
    """Of the mean curvature, so that a view that overlaps nothing stays in place."""
    stride: float = 1 / 3
    """Of the reach: the first stride of the optimisers that use values alone, which is half a voxel."""


CONTROL = StepControl()


@dataclass(frozen=True, eq=False)
class PoseProblem:
    """A step has six numbers for each free view, in millimetres."""

    objective: Objective
    free: np.ndarray
    radius_mm: float
    check: Callable[[], None]
    history: list[float] = field(default_factory=list)
    """The objective after each step."""

    def moved(self, poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Takes a stack of steps."""
        twists = steps.reshape(*steps.shape[:-1], -1, 6) / twist_scale(self.radius_mm)
        result = np.broadcast_to(poses, (*steps.shape[:-1], *poses.shape)).copy()
        result[..., self.free, :, :] = poses[self.free] @ motions.exp(twists)
        return result

    def values(self, poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
        self.check()
        return self.objective.values(self.moved(poses, steps))


def _longest(step: np.ndarray) -> float:
    return math.sqrt(np.square(step).reshape(-1, 6).sum(axis=1).max())


def gauss_newton(problem: PoseProblem, poses: np.ndarray, ascent: Ascent) -> np.ndarray:
    """Gauss-Newton steps in a trust region. Speckle inflates that curvature, so BFGS updates correct it.

    As in the kernels' ascent, steps are judged by the gradient alone, which holds the overlap fixed.
    """
    free = problem.free
    if len(free) == len(poses):
        # The objective cannot tell where the whole mosaic lies.
        free = free[1:]
        problem = replace(problem, free=free)
    scale = np.tile(twist_scale(problem.radius_mm), len(free))
    value, gradient, curvature_of = problem.objective.derivatives(poses)
    problem.history.append(value)
    gradient = gradient[free].ravel() / scale
    curvature = curvature_of()[free][:, :, free].reshape(len(scale), -1) / scale / scale[:, None]
    if not np.trace(curvature) > 0 or not gradient.any():
        return poses
    ridge = CONTROL.ridge * np.trace(curvature) / len(scale)
    inverse_curvature = np.linalg.inv(curvature + ridge * np.eye(len(scale)))
    reach_mm = ascent.reach_mm
    gain = CONTROL.first_step * reach_mm / _longest(inverse_curvature @ gradient)
    secants: list[tuple[np.ndarray, np.ndarray]] = []
    for number in range(ascent.steps):
        problem.check()
        step = _quasi_newton(gradient, gain, inverse_curvature, secants)
        length_mm = _longest(step)
        if number and min(length_mm, reach_mm) < ascent.tolerance_mm:
            break
        step *= reach_mm / max(length_mm, reach_mm)
        trial = problem.moved(poses, step)
        value, ahead, _ = problem.objective.derivatives(trial)
        ahead = ahead[free].ravel() / scale
        change = gradient - ahead
        if step @ change > CONTROL.least_secant * (step @ gradient):
            secants.append((step, change))
            gain = (step @ change) / (change @ inverse_curvature @ change)
        else:
            gain *= 2
        if step @ (gradient + ahead) > 0:
            poses, gradient = trial, ahead
            problem.history.append(value)
            reach_mm = min(ascent.reach_mm, max(reach_mm, 2 * _longest(step)))
        else:
            reach_mm = 0.5 * _longest(step)
    return poses


def _quasi_newton(
    gradient: np.ndarray, gain: float, inverse_curvature: np.ndarray, secants: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """The two loops of limited-memory BFGS."""
    shares = []
    for step, change in reversed(secants):
        shares.append((step @ gradient) / (step @ change))
        gradient = gradient - shares[-1] * change
    direction = gain * (inverse_curvature @ gradient)
    for (step, change), share in zip(secants, reversed(shares), strict=True):
        direction += step * (share - (change @ direction) / (step @ change))
    return direction


def best_neighbour(problem: PoseProblem, poses: np.ndarray, ascent: Ascent) -> np.ndarray:
    """Goes to the best of the poses one stride away along each parameter, and halves the stride when none is better."""
    count = 6 * len(problem.free)
    neighbours = np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])
    stride_mm = CONTROL.stride * ascent.reach_mm
    for _ in range(ascent.steps * count // 3):
        values = problem.values(poses, stride_mm * neighbours)
        best = values.argmax()
        problem.history.append(float(values[best]))
        poses = problem.moved(poses, stride_mm * neighbours[best])
        stride_mm /= 1 if best else 2
        if stride_mm < ascent.tolerance_mm:
            break
    return poses


def _scipy(problem: PoseProblem, poses: np.ndarray, method: str, **options: object) -> np.ndarray:
    from scipy.optimize import OptimizeResult, minimize

    def note(intermediate_result: OptimizeResult) -> None:
        problem.history.append(-float(intermediate_result.fun))

    start = np.zeros(6 * len(problem.free))
    found = minimize(
        lambda step: -problem.values(poses, step[None])[0], start, method=method, callback=note, options=options
    )
    return problem.moved(poses, found.x)


def simplex(problem: PoseProblem, poses: np.ndarray, ascent: Ascent) -> np.ndarray:
    count = 6 * len(problem.free)
    corners = np.vstack([np.zeros(count), CONTROL.stride * ascent.reach_mm * np.eye(count)])
    limits = {"xatol": ascent.tolerance_mm, "fatol": np.inf, "maxfev": 2 * ascent.steps * count}
    return _scipy(problem, poses, "Nelder-Mead", initial_simplex=corners, adaptive=True, **limits)


def powell(problem: PoseProblem, poses: np.ndarray, ascent: Ascent) -> np.ndarray:
    directions = CONTROL.stride * ascent.reach_mm * np.eye(6 * len(problem.free))
    return _scipy(problem, poses, "Powell", direc=directions, xtol=0.003, ftol=1e-4, maxiter=-(-ascent.steps // 5))


OPTIMISERS = {"gauss-newton": gauss_newton, "best-neighbour": best_neighbour, "simplex": simplex, "powell": powell}
