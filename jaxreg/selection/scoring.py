"""The losses and squared errors of many runs on some rows: held-out ones, or with a link, their own."""

__lazy_modules__ = ["jaxreg.runtime.processes"]

import numpy as np

from jaxreg.design.batch import Batch
from jaxreg.design.coordinates import over_blocks, room_for
from jaxreg.design.moments import Moments
from jaxreg.design.scaled_rows import capacity
from jaxreg.objective.derivatives import mean_losses
from jaxreg.objective.losses import Loss
from jaxreg.runtime.processes import added


def scores(
    rows: Batch,
    fitted: Moments,
    slopes: np.ndarray,
    level: np.ndarray,
    loss: Loss,
    settings: np.ndarray,
    shared: bool,
) -> np.ndarray:
    """(mean loss or mean squared error, run), for runs that were fitted to the one set of `fitted`."""
    basis, width = fitted.basis.take(0), max(slopes.shape)
    level = fitted.mean[0, -1] + level - slopes @ fitted.offset[0, :-1]
    room = capacity(room_for(len(rows.y), width))

    def of_block(rows: Batch) -> np.ndarray:
        xp, count = rows.X.__array_namespace__(), len(rows.y)
        linear = slopes @ (basis.terms(rows.X) - fitted.origin[0, :-1]).T + level[:, None]
        linear, y = linear if rows.offset is None else linear + rows.offset, rows.y.astype(float)
        weights = xp.ones(count) if rows.weights is None else rows.weights.astype(float)
        errors = (np.asarray(loss.mean(linear)) if loss.mean else linear) - y
        filling = (0, room - count if xp is np else 0)  # so that blocks share their code
        padded = xp.pad(linear, ((0, 0), filling))
        losses = mean_losses(loss, padded, xp.pad(y, filling), xp.pad(weights, filling), settings)
        return np.array([losses, errors**2 @ weights, np.full(len(slopes), weights.sum())])

    sums = np.sum(
        [np.zeros((3, len(slopes))), *(over_blocks(rows, width, of_block) if len(rows.y) else ())], axis=0
    )
    sums = added(sums) if shared else sums
    return np.where(np.isnan(sums[:2]), np.inf, sums[:2] / sums[2])
