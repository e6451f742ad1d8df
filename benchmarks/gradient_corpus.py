"""A seeded corpus of right and wrong gradients, and how two checkers score on it.

Run `python -m benchmarks.gradient_corpus [SEED ...]`.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads

from benchmarks.gradient_programs import PROGRAMS
from jaxreg.gradcheck import check_gradient

Function = Callable[..., Any]
ROWS, L2, DELTA = 40, 0.3, 0.8
SCALES = {"unit": [1.0] * 4, "tiny": [1e-9, 1e-8, 1e-6, 1e-3], "huge": [1e9, 1e8, 1e6, 1e3]}
SCALES["mixed"] = [1e-9, 1e-3, 1e3, 1e9]
STARTS = ("zero", "optimum", "random")


@dataclass(frozen=True)
class Case:
    name: str
    correct: bool
    f: Function
    grad: Function | None
    params: Any
    args: tuple[np.ndarray, np.ndarray]


def residual(p: Any, X: Any, y: Any) -> Any:
    return X @ p[0] + p[1] - y


def cost_of(loss: Function, penalty: Function = lambda v: 0.0) -> Function:
    """The mean loss of the residuals, plus a penalty on the weights in scaled units."""
    return lambda p, X, y: jnp.mean(loss(residual(p, X, y))) + penalty(p[0] * X.std(axis=0))


def gradient_of(slope: Function, penalty_slope: Function = lambda v: 0.0) -> Function:
    def grad(p: Any, X: Any, y: Any) -> Any:
        s, spread = slope(residual(p, X, y)), X.std(axis=0)
        return X.T @ s / len(y) + spread * penalty_slope(p[0] * spread), s.mean()

    return grad


def half_square(r: Any) -> Any:
    return r**2 / 2


def same(r: Any) -> Any:
    return r


def sigmoid(z: Any) -> Any:
    return 1 / (1 + np.exp(-z))


def looped_cost(p: Any, X: Any, y: Any) -> float:
    total = 0.0
    for i in range(len(y)):
        total += (np.dot(X[i], p[0]) + p[1] - y[i]) ** 2
    return total / (2 * len(y))


def looped_gradient(first_row: int = 0, keep: float = 1.0, columns: int = 4) -> Function:
    """The course's double loop. Its arguments plant the slips that loops invite."""

    def grad(p: Any, X: Any, y: Any) -> Any:
        dw, db = np.zeros(len(p[0])), 0.0
        for i in range(first_row, len(y)):
            error = np.dot(X[i], p[0]) + p[1] - y[i]
            for j in range(columns):
                dw[j] = keep * dw[j] + error * X[i, j]
            db += error
        return dw / len(y), db / len(y)

    return grad


def with_rule(f: Function, grad: Function, use: Function = same) -> Function:
    """f, with `grad` times `use(cotangent)` installed as its custom_vjp."""

    def ruled(p: Any, *args: Any) -> Any:
        def backward(q: Any, cotangent: Any) -> Any:
            return (jax.tree.map(lambda part: use(cotangent) * jnp.asarray(part), grad(q, *args)),)

        function = jax.custom_vjp(lambda q: f(q, *args))
        function.defvjp(lambda q: (f(q, *args), q), backward)
        return function(p)

    return ruled


def with_forward_rule(f: Function, grad: Function, use: Function = same) -> Function:
    """f, with `use` of the slope by `grad` installed as its custom_jvp."""

    def ruled(p: Any, *args: Any) -> Any:
        def forward(primals: Any, tangents: Any) -> Any:
            (dw, db), (tw, tb) = grad(*primals, *args), tangents[0]
            return f(*primals, *args), use(dw @ tw + db * tb)

        function = jax.custom_jvp(lambda q: f(q, *args))
        function.defjvp(forward)
        return function(p)

    return ruled


def multiplied_in(dtype: Any, xp: Any = jnp) -> Function:
    """Squared loss, with the product of X and w taken in a narrow type."""
    return lambda p, X, y: half_square(
        xp.asarray(X).astype(dtype) @ xp.asarray(p[0]).astype(dtype) + p[1] - y
    ).mean()


def only_in_float32(p: Any, X: Any, y: Any) -> Any:
    """Squared loss, in a loop whose float32 total refuses float64 terms."""
    total, _ = jax.lax.scan(lambda total, r: (total + r**2, None), jnp.float32(0), residual(p, X, y))
    return total / (2 * len(y))


def raising(function: Function, where: Function, error: type[Exception] = ValueError) -> Function:
    def guarded(p: Any, X: Any, y: Any) -> Any:
        if where(p):
            raise error("not here")
        return function(p, X, y)

    return guarded


def opaque(f: Function) -> Function:
    """f as JAX cannot trace it, which leaves finite differences alone to judge."""
    return lambda p, X, y: float(f((np.asarray(p[0]), p[1]), X, y))


def edited(edit: Function) -> Function:
    """The right gradient of squared loss, after `edit(dw, db)`."""
    return lambda p, X, y: edit(*SQUARED_GRADIENT(p, X, y))


def gram_gradient(p: Any, X: Any, y: Any) -> Any:
    A = np.column_stack([X, np.ones(len(y))])
    whole = (A.T @ A @ np.append(*p) - A.T @ y) / len(y)
    return whole[:-1], whole[-1]


def in_place_gradient(p: Any, X: Any, y: Any) -> Any:
    y -= np.asarray(X @ p[0] + p[1])
    return -X.T @ y / len(y), -y.mean()


def stepping_gradient(p: Any, X: Any, y: Any) -> Any:
    w, (dw, db) = p[0], SQUARED_GRADIENT(p, X, y)
    w -= 0.01 * dw
    return dw, db


def centring_cost(p: Any, X: Any, y: Any) -> Any:
    value = float(SQUARED(p, X, y))
    X -= X.mean(axis=0)
    return value


def copying_gradient(p: Any, X: Any, y: Any) -> Any:
    return in_place_gradient(p, X, y.copy())


def logistic_cost(p: Any, X: Any, y: Any) -> Any:
    chance = 1 / (1 + jnp.exp(-residual(p, X, 0)))
    return -jnp.mean((y > 0) * jnp.log(chance) + (y <= 0) * jnp.log(1 - chance))


def logistic_gradient(link: Function) -> Function:
    return lambda p, X, y: gradient_of(lambda z: link(z) - (y > 0))(p, X, 0 * y)


SQUARED, SQUARED_GRADIENT = cost_of(half_square), gradient_of(same)
HUBER = cost_of(lambda r: jnp.where(abs(r) <= DELTA, r**2 / 2, DELTA * (abs(r) - DELTA / 2)))
LOG_COSH = cost_of(lambda r: jnp.logaddexp(r, -r) - np.log(2))
RIDGE = cost_of(half_square, lambda v: L2 / 2 * jnp.sum(v**2))
LASSO = cost_of(half_square, lambda v: L2 * jnp.sum(abs(v)))
PINBALL = cost_of(lambda r: jnp.maximum(0.3 * r, -0.7 * r))
RMSE = lambda p, X, y: jnp.sqrt(2 * SQUARED(p, X, y))  # noqa: E731
LAST = np.array([0, 0, 0, 1])

type Pair = tuple[Function, Function | None]

CORRECT: dict[str, Pair] = {
    "squared": (SQUARED, SQUARED_GRADIENT),
    "squared, no half": (cost_of(jnp.square), gradient_of(lambda r: 2 * r)),
    "summed": (cost_of(lambda r: ROWS * r**2 / 2), gradient_of(lambda r: ROWS * r)),
    "through the Gram matrix": (SQUARED, gram_gradient),
    "looped gradient": (SQUARED, looped_gradient()),
    "looped cost and gradient": (looped_cost, looped_gradient()),
    "overwrites a copy of its data": (SQUARED, copying_gradient),
    "cost near 1e8": (cost_of(lambda r: r**2 / 2 + 1e8), SQUARED_GRADIENT),
    "cost near 1e-20": (cost_of(lambda r: 1e-20 * r**2), gradient_of(lambda r: 2e-20 * r)),
    "ridge": (RIDGE, gradient_of(same, lambda v: L2 * v)),
    "lasso": (LASSO, gradient_of(same, lambda v: L2 * np.sign(v))),
    "opaque lasso": (opaque(LASSO), gradient_of(same, lambda v: L2 * np.sign(v))),
    "group lasso": (
        cost_of(half_square, jnp.linalg.norm),
        gradient_of(same, lambda v: v / np.linalg.norm(v)),
    ),
    "huber": (HUBER, gradient_of(lambda r: np.clip(r, -DELTA, DELTA))),
    "opaque huber": (opaque(HUBER), gradient_of(lambda r: np.clip(r, -DELTA, DELTA))),
    "pseudo-huber": (cost_of(lambda r: jnp.sqrt(1 + r**2)), gradient_of(lambda r: r / np.sqrt(1 + r**2))),
    "log-cosh": (LOG_COSH, gradient_of(np.tanh)),
    "absolute": (cost_of(abs), gradient_of(np.sign)),
    "opaque absolute": (opaque(cost_of(abs)), gradient_of(np.sign)),
    "pinball": (PINBALL, gradient_of(lambda r: np.where(r > 0, 0.3, -0.7))),
    "dead zone": (
        cost_of(lambda r: jnp.maximum(abs(r) - 1, 0)),
        gradient_of(lambda r: np.sign(r) * (abs(r) > 1)),
    ),
    "cauchy": (cost_of(lambda r: jnp.log1p(r**2)), gradient_of(lambda r: 2 * r / (1 + r**2))),
    "welsch": (cost_of(lambda r: 1 - jnp.exp(-(r**2))), gradient_of(lambda r: 2 * r * np.exp(-(r**2)))),
    "quartic": (cost_of(lambda r: r**4), gradient_of(lambda r: 4 * r**3)),
    "power 1.5": (cost_of(lambda r: abs(r) ** 1.5), gradient_of(lambda r: 1.5 * np.sign(r) * abs(r) ** 0.5)),
    "exponential": (cost_of(lambda r: jnp.exp(r) - r), gradient_of(np.expm1)),
    "periodic": (cost_of(lambda r: 1 - jnp.cos(r)), gradient_of(np.sin)),
    "log barrier": (cost_of(lambda r: -jnp.log(64 - r**2)), gradient_of(lambda r: 2 * r / (64 - r**2))),
    "logistic": (logistic_cost, logistic_gradient(sigmoid)),
    "rmse": (RMSE, gradient_of(lambda r: r / np.sqrt(np.mean(r**2)))),
    "variance, blind to b": (
        cost_of(lambda r: (r - r.mean()) ** 2),
        gradient_of(lambda r: 2 * (r - r.mean())),
    ),
    "right custom_vjp": (with_rule(SQUARED, SQUARED_GRADIENT), SQUARED_GRADIENT),
    "right custom_vjp, alone": (with_rule(SQUARED, SQUARED_GRADIENT), None),
    "right custom_jvp, alone": (with_forward_rule(SQUARED, SQUARED_GRADIENT), None),
    "multiplies in bfloat16": (multiplied_in(jnp.bfloat16), SQUARED_GRADIENT),
    "multiplies in bfloat16, alone": (multiplied_in(jnp.bfloat16), None),
    "opaque, multiplies in float32": (opaque(multiplied_in(np.float32, np)), SQUARED_GRADIENT),
    "runs only in float32": (only_in_float32, SQUARED_GRADIENT),
    "both refuse part of the space": (
        raising(SQUARED, lambda p: p[1] > 2),
        raising(SQUARED_GRADIENT, lambda p: p[1] > 2),
    ),
}

WRONG_RULE = edited(lambda dw, db: (dw, 2 * db))
BUGS: dict[str, Pair] = {
    "sign": (SQUARED, gradient_of(np.negative)),
    "sign of the first weight": (SQUARED, edited(lambda dw, db: (dw * (1 - 2 * LAST[::-1]), db))),
    "sign of the intercept": (SQUARED, edited(lambda dw, db: (dw, -db))),
    "factor 2": (SQUARED, gradient_of(lambda r: 2 * r)),
    "factor 1/2": (SQUARED, gradient_of(lambda r: r / 2)),
    "missing 1/m": (SQUARED, gradient_of(lambda r: r * ROWS)),
    "1/m twice": (SQUARED, gradient_of(lambda r: r / ROWS)),
    "m - 1": (SQUARED, gradient_of(lambda r: r * ROWS / (ROWS - 1))),
    "intercept summed": (SQUARED, edited(lambda dw, db: (dw, db * ROWS))),
    "one weight off by 0.01%": (SQUARED, edited(lambda dw, db: (dw * (1 + 1e-4 * LAST), db))),
    "intercept zeroed": (SQUARED, edited(lambda dw, db: (dw, 0.0))),
    "two weights swapped": (SQUARED, edited(lambda dw, db: (dw[np.array([1, 0, 2, 3])], db))),
    "weights rolled": (SQUARED, edited(lambda dw, db: (np.roll(dw, 1), db))),
    "returns (db, dw)": (SQUARED, edited(lambda dw, db: (db, dw))),
    "column vector": (SQUARED, edited(lambda dw, db: (dw[:, None], db))),
    "absolute value": (SQUARED, edited(lambda dw, db: (abs(dw), abs(db)))),
    "truncated to integers": (SQUARED, edited(lambda dw, db: (np.trunc(dw), np.trunc(db)))),
    "NaN": (SQUARED, edited(lambda dw, db: (dw * np.where(LAST, np.nan, 1), db))),
    "prediction lacks b": (SQUARED, lambda p, X, y: SQUARED_GRADIENT((p[0], 0.0), X, y)),
    "residual lacks y": (SQUARED, lambda p, X, y: SQUARED_GRADIENT(p, X, 0 * y)),
    "y broadcast": (SQUARED, lambda p, X, y: SQUARED_GRADIENT(p, X, np.full_like(y, y.mean()))),
    "residual squared": (SQUARED, gradient_of(np.square)),
    "loop skips a row": (looped_cost, looped_gradient(first_row=1)),
    "loop skips a column": (looped_cost, looped_gradient(columns=3)),
    "= for +=": (looped_cost, looped_gradient(keep=0.0)),
    "ridge term missing": (RIDGE, SQUARED_GRADIENT),
    "ridge term doubled": (RIDGE, gradient_of(same, lambda v: 2 * L2 * v)),
    "intercept penalised": (SQUARED, lambda p, X, y: edited(lambda dw, db: (dw, db + L2 * p[1]))(p, X, y)),
    "lasso without the sign": (LASSO, gradient_of(same, lambda v: L2)),
    "huber unclipped": (HUBER, SQUARED_GRADIENT),
    "huber clipped on one side": (opaque(HUBER), gradient_of(lambda r: np.minimum(r, DELTA))),
    "sigmoid for tanh": (LOG_COSH, gradient_of(lambda r: 2 * sigmoid(r) - 1)),
    "quantile mirrored": (PINBALL, gradient_of(lambda r: np.where(r > 0, 0.7, -0.3))),
    "logistic without the link": (logistic_cost, logistic_gradient(lambda z: 0.5 + z / 4)),
    "chain rule stops at the root": (RMSE, SQUARED_GRADIENT),
    "wrong custom_vjp": (with_rule(SQUARED, WRONG_RULE), WRONG_RULE),
    "overwrites its data": (SQUARED, in_place_gradient),
    "updates w in place": (SQUARED, stepping_gradient),
    "the cost centres X in place": (centring_cost, SQUARED_GRADIENT),
    "raises for a negative weight": (
        SQUARED,
        raising(SQUARED_GRADIENT, lambda p: min(p[0]) < 0, OverflowError),
    ),
    "unfilled template": (lambda p, X, y: 0, lambda p, X, y: (np.zeros(4), 0)),
    "cost ignores the parameters": (lambda p, X, y: np.mean(y**2), lambda p, X, y: (0 * p[0], 0.0)),
    "custom_vjp ignores the cotangent": (with_rule(SQUARED, SQUARED_GRADIENT, jnp.ones_like), None),
    "custom_vjp drops the cotangent's sign": (with_rule(SQUARED, SQUARED_GRADIENT, abs), None),
    "custom_vjp squares the cotangent": (with_rule(SQUARED, SQUARED_GRADIENT, jnp.square), SQUARED_GRADIENT),
    "wrong custom_jvp": (with_forward_rule(SQUARED, WRONG_RULE), None),
    "custom_jvp adds a constant": (with_forward_rule(SQUARED, SQUARED_GRADIENT, lambda t: t + 1), None),
    "bfloat16, factor 2": (multiplied_in(jnp.bfloat16), gradient_of(lambda r: 2 * r)),
    "bfloat16, intercept zeroed": (multiplied_in(jnp.bfloat16), edited(lambda dw, db: (dw, 0.0))),
    "only float32, m - 1": (only_in_float32, gradient_of(lambda r: r * ROWS / (ROWS - 1))),
}


def away_from(given: Any) -> Function:
    return lambda p: not np.array_equal(np.append(*p), np.append(*given))


# These are built from the given point.
LOCAL_BUGS: dict[str, Callable[[Any], Pair]] = {
    "raises but at the given point": lambda p: (SQUARED, raising(SQUARED_GRADIENT, away_from(p))),
    "the cost raises but at the given point": lambda p: (raising(SQUARED, away_from(p)), SQUARED_GRADIENT),
    "hard-coded for the given point": lambda p: (SQUARED, lambda _, X, y: SQUARED_GRADIENT(p, X, y)),
}


def cases(seed: int = 0, every_setting: bool = True) -> Iterator[Case]:
    """Each kind at every column scale and start, or else at one such setting, taken in rotation."""
    settings = [(scale, start) for scale in SCALES for start in STARTS]
    kinds = [
        (name, table is CORRECT, pair)
        for table in (CORRECT, BUGS, LOCAL_BUGS)
        for name, pair in table.items()
    ]
    for k, (name, correct, pair) in enumerate(kinds):
        for s in range(len(settings)) if every_setting else [(5 * k + seed) % len(settings)]:
            scale, start = settings[s]
            rng = np.random.default_rng([seed, k, s])
            Z = rng.normal(size=(ROWS, 4))
            y = Z @ rng.uniform(0.2, 0.7, 4) + 0.3 + 0.7 * rng.normal(size=ROWS)
            optimum = np.linalg.lstsq(np.column_stack([Z, np.ones(ROWS)]), y)[0]  # of squared loss
            theta = {"zero": np.zeros(5), "optimum": optimum, "random": 0.5 * rng.normal(size=5)}[start]
            params = theta[:4] / SCALES[scale], theta[4]
            f, grad = pair(params) if callable(pair) else pair
            yield Case(f"{name} ({scale}, {start})", correct, f, grad, params, (Z * SCALES[scale], y))


def jaxreg_accepts(case: Case) -> bool:
    return check_gradient(case.f, case.grad, case.params, *case.args).ok


def check_grads_accepts(case: Case) -> bool:
    """`check_grads` at its best: float64, first order, reverse mode, both functions handed NumPy copies.

    A cost that is checked alone is given to it directly, in forward mode too if it has one.
    """

    def on_numpy(function: Function) -> Function:
        return lambda p, *args: function(*jax.tree.map(np.array, (p, *args)))

    with jax.enable_x64(True), np.errstate(all="ignore"):
        ruled = case.f if case.grad is None else with_rule(on_numpy(case.f), on_numpy(case.grad))
        modes = ["fwd", "rev"] if case.grad is None and "vjp" not in case.name else ["rev"]
        try:
            check_grads(lambda p: jnp.asarray(ruled(p, *case.args)), (case.params,), order=1, modes=modes)
        except (AssertionError, TypeError, ValueError, OverflowError):  # also for a wrong shape or a crash
            return False
    return True


def score_programs(seeds: list[int]) -> None:
    """`check_grads` has no score here: it cannot call most of these as they stand."""
    calls = [
        (program, bug, seed) for program, bugs in PROGRAMS.items() for bug in ("", *bugs) for seed in seeds
    ]
    missed = alarms = 0
    for program, bug, seed in calls:
        f, grad, args, argnums, has_aux = program(np.random.default_rng(seed), bug)
        if check_gradient(f, grad, *args, argnums=argnums, has_aux=has_aux, seed=seed).ok == bool(bug):
            missed, alarms = missed + bool(bug), alarms + (not bug)
            print(f"  {program.__name__}, {bug or 'right'}, seed {seed}", flush=True)
    right = len(PROGRAMS) * len(seeds)
    print(f"whole programs: missed {missed} of {len(calls) - right} bugs, {alarms} false alarms in {right}")


def main(seeds: list[int]) -> None:
    score_programs(seeds)
    corpus = [case for seed in seeds for case in cases(seed)]
    right = sum(case.correct for case in corpus)
    print(f"{len(BUGS) + len(LOCAL_BUGS)} kinds of bug, {len(CORRECT)} correct gradients, seeds {seeds}")
    for label, accepts in ("check_gradient", jaxreg_accepts), ("check_grads", check_grads_accepts):
        errors = [case for case in corpus if accepts(case) != case.correct]
        alarms = sum(case.correct for case in errors)
        missed = len(errors) - alarms
        print(f"{label:15} missed {missed} of {len(corpus) - right} bugs, {alarms} false alarms in {right}")
        if accepts is jaxreg_accepts:
            print(*(f"  {case.name}\n" for case in errors), sep="", end="", flush=True)


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [0])
