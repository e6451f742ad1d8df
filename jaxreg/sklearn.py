"""A scikit-learn estimator. scikit-learn is an optional extra, and only this module imports it."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from jaxreg.data.columns import Data
from jaxreg.data.columns.masks import unmasked
from jaxreg.objective.losses import loss_for
from jaxreg.selection.fitting import fit

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "jaxreg.sklearn needs scikit-learn 1.10 or later: install jaxreg's 'sklearn' extra"
    ) from error


class Regressor(RegressorMixin, BaseEstimator):
    """`jaxreg.fit` as an estimator, with the same options.

    The rate is called `learning_rate`, because to scikit-learn `alpha` is a penalty; the penalty is `l2`.
    After fitting, `model_` is the `jaxreg.Model`, and `coef_` and `intercept_` are in the units of X and y.
    """

    def __init__(
        self,
        *,
        degree: int = 1,
        l2: float = 0.0,
        loss: str | Callable[..., ArrayLike] = "squared",
        delta: float | None = None,
        solver: str | Callable[..., object] = "auto",
        learning_rate: float | str | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        schedule: str | Callable[..., ArrayLike] | None = None,
        scale: str = "zscore",
        basis: str = "orthogonal",
        intercept: bool = True,
        seed: int = 0,
        dtype: str = "float64",
    ) -> None:
        self.degree = degree
        self.l2 = l2
        self.loss = loss
        self.delta = delta
        self.solver = solver
        self.learning_rate = learning_rate
        self.steps = steps
        self.batch_size = batch_size
        self.epochs = epochs
        self.schedule = schedule
        self.scale = scale
        self.basis = basis
        self.intercept = intercept
        self.seed = seed
        self.dtype = dtype

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X, target = validate_data(self, unmasked(X), unmasked(y), y_numeric=True)
        options = self.get_params(deep=False)
        options["alpha"] = options.pop("learning_rate")
        if not loss_for(self.loss).robust:
            del options["delta"]  # so that a grid can vary the loss
        names = getattr(self, "feature_names_in_", None)
        weights = np.full(len(target), sample_weight) if np.isscalar(sample_weight) else sample_weight
        self.model_ = fit(X, target, **options, counts=weights, names=None if names is None else list(names))
        self.coef_, self.intercept_ = self.model_.coef, self.model_.intercept
        return self

    def predict(self, X: Data) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict(validate_data(self, unmasked(X), reset=False))

    def score(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², as for any regressor, whose own checks would not see a mask."""
        return float(super().score(X, unmasked(y), unmasked(sample_weight)))
