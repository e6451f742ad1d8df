"""What one gradient cannot show of a custom rule: other cotangents, forward mode, and its own value."""

import math

import numpy as np

from jaxreg.gradcheck.calls import located_summary
from jaxreg.gradcheck.derivatives import Autodiff
from jaxreg.gradcheck.precision import Tolerance
from jaxreg.gradcheck.probes import Survey, random_moves

# Powers of two, so that a linear rule rounds just as it does for 1.
_COTANGENTS = np.array([-2, 0.25, 64, -0.125, 4, -16, 0.5, -1, 2])


def rule_fault(
    autodiff: Autodiff,
    survey: Survey,
    gradients: np.ndarray,
    tolerance: Tolerance,
    floor: np.ndarray,
    rng: np.random.Generator,
) -> str | None:
    """A sentence on what is wrong, if anything is. `gradients` are JAX's, for a cotangent of 1."""
    seeds = _COTANGENTS[: len(gradients)]
    values, scaled = autodiff.pull(survey.points, seeds)
    for at, error in autodiff.failures.items():
        if np.isfinite(gradients[at]).all():
            return f"for a cotangent of {seeds[at]:g}, the backward rule raises {located_summary(error)}"
    lost = np.isnan(scaled) & np.isfinite(gradients) & (not tolerance.is_half)  # half precision may overflow
    if (wrong := tolerance.differ(scaled, gradients, floor) | lost).any():
        at, j = divmod(int(np.argmax(wrong)), wrong.shape[1])
        return (
            f"the backward rule is not linear in its cotangent: 1 gives {gradients[at, j]:.8g}, "
            f"but {seeds[at]:g} gives {seeds[at] * scaled[at, j]:.8g} (does the custom_vjp ignore it?)"
        )
    if (
        wrong := tolerance.differ(values, survey.values, tolerance.relative * abs(survey.values).max())
    ).any():
        at = int(np.argmax(wrong))
        return f"f is {survey.values[at]:.8g}, but its custom rule gives the value {values[at]:.8g}"

    tangents = survey.steps * random_moves(rng, gradients.shape) / math.sqrt(gradients.shape[1])
    if (forward := autodiff.push(survey.points, tangents)) is not None:
        terms = gradients * tangents
        reverse = terms.sum(axis=1)
        slack = (tolerance.relative * abs(terms) + floor * abs(tangents)).sum(axis=1)
        if (wrong := tolerance.differ(forward, reverse, slack)).any():
            at = int(np.argmax(wrong))
            return (
                f"in one direction, forward mode gives {forward[at]:.8g} and reverse mode {reverse[at]:.8g} "
                "(is the custom_jvp linear in its tangents?)"
            )
    return None
