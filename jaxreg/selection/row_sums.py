"""One training set's mean loss, with its gradient and Hessian, from a pass over the rows where they lie."""

__lazy_modules__ = ["jaxreg.runtime.processes"]

import numpy as np

from jaxreg.design.batch import Batch
from jaxreg.design.coordinates import Coordinates, over_blocks, room_for
from jaxreg.design.scaled_rows import capacity
from jaxreg.objective.derivatives import derivatives
from jaxreg.objective.losses import Loss
from jaxreg.optimize.newton import Local
from jaxreg.runtime.processes import added


class RowSums:
    """To be used `beside` the rows."""

    def __init__(
        self, rows: Batch, coordinates: Coordinates, loss: Loss, weight: float, shared: bool = False
    ) -> None:
        """`weight` is that of all rows. If they are `shared` among processes, these are this one's."""
        self._coordinates, self._loss, self._weight, self._shared = coordinates, loss, weight, shared
        count, self._width = len(rows.y), max(coordinates.size - 1, rows.X.shape[1])
        self._held = isinstance(rows.X, np.ndarray) and coordinates.holds(count)
        self._rows = rows._replace(X=coordinates.columns(rows.X)) if self._held else rows
        self.last: tuple[np.ndarray, Local] | None = None
        """The last point at which the Hessian was computed."""
        self._room = capacity(count if self._held else room_for(count, self._width))

    def expand(
        self,
        v: np.ndarray,
        kept: np.ndarray | None,
        setting: float | None,
        width: float | None = None,
        signed: bool = False,
    ) -> Local:
        """Unless `signed`, the Hessian takes each row's curvature as positive, so steps lead downhill."""
        coordinates = self._coordinates
        theta = coordinates.on_columns(v)
        size = len(theta)

        def of_block(rows: Batch) -> np.ndarray:
            """The loss, the gradient and the Hessian's rows, one below the other."""
            A = rows.X if self._held else coordinates.columns(rows.X)
            prediction = A.dot(theta[1:]) + (theta[0] if rows.offset is None else theta[0] + rows.offset)
            parts = derivatives(self._loss, prediction, rows.y, setting, width, self._room)
            parts = parts if rows.weights is None else parts * rows.weights
            sums = np.zeros((2 if kept is not None else 2 + size, size))
            if kept is not None:
                sums[:, 0], sums[1, 1:] = parts[:2].sum(axis=1), parts[1].dot(A)
                return sums
            if not (signed or self._loss.built_in):
                parts = parts.__array_namespace__().concatenate([parts[:2], abs(parts[2:])])
            sums[:3, 0], sums[1:3, 1:] = parts.sum(axis=1), parts[1:].dot(A)
            if signed and not self._loss.built_in:
                sums[3:, 1:] = A.T.dot(A * parts[2][:, None])
            else:
                rooted = A * (abs(parts[2]) ** 0.5)[:, None]
                sums[3:, 1:] = rooted.T.dot(rooted)  # half the work of a general product
            sums[3:, 0] = sums[2, 1:]
            return sums

        parts = [of_block(self._rows)] if self._held else over_blocks(self._rows, self._width, of_block)
        sums = sum(parts[1:], parts[0])
        sums = (added(sums) if self._shared else sums) / self._weight
        gradient, hessian, back = sums[1], sums[2:], coordinates.from_columns
        if back is not None:
            gradient, hessian = gradient @ back, back.T @ hessian @ back if kept is None else hessian
        if not coordinates.intercept:
            gradient[0], hessian[:1], hessian[:, 0] = 0, 0, 0
        local = Local(sums[0, 0], gradient, hessian if kept is None else kept)
        self.last = (v, local) if kept is None else self.last
        return local
