"""scikit-learn estimators. scikit-learn is an optional extra, and only this module imports it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from jaxreg.data.columns import Data
from jaxreg.data.columns.masks import unmasked
from jaxreg.objective.losses import Loss, loss_for
from jaxreg.objective.means import sigmoid
from jaxreg.runtime.errors import InputError
from jaxreg.selection.fitting import fit

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "jaxreg.sklearn needs scikit-learn 1.10 or later: install jaxreg's 'sklearn' extra"
    ) from error


@dataclass(kw_only=True, repr=False, eq=False)
class _Estimator(BaseEstimator):
    degree: int = 1
    l2: float | str = 0.0
    l1: float | str = 0.0
    positive: bool = False
    solver: str | Callable[..., object] = "auto"
    learning_rate: float | str | None = None
    steps: int | None = None
    batch_size: int | None = None
    epochs: int | None = None
    schedule: str | Callable[..., ArrayLike] | None = None
    scale: str = "zscore"
    basis: str | None = None
    intercept: bool = True
    covariance: str | None = None
    seed: int = 0
    dtype: str = "float64"
    devices: int | str | None = None

    def _fit(self, X: Data, y: np.ndarray, sample_weight: ArrayLike | None, **fixed: str) -> None:
        options = self.get_params(deep=False) | fixed
        options["alpha"], setting = options.pop("learning_rate"), loss_for(options["loss"]).setting
        for name in {"delta", "quantile"} - {setting}:
            options.pop(name, None)  # so that a grid can vary the loss
        names = getattr(self, "feature_names_in_", None)
        weights = np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight
        self.model_ = fit(X, y, **options, counts=weights, names=None if names is None else list(names))

    def _checked(self, X: Data) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(validate_data(self, unmasked(X), reset=False))


@dataclass(kw_only=True, repr=False, eq=False)
class Regressor(RegressorMixin, _Estimator):
    """`jaxreg.fit` as an estimator, with the same options.

    The rate is called `learning_rate`, because to scikit-learn `alpha` is a penalty; those are `l2` and `l1`.
    After fitting, `model_` is the `jaxreg.Model`, and `coef_` and `intercept_` are in the units of X and y.
    """

    loss: str | Loss | Callable[..., ArrayLike] = "squared"
    delta: float | None = None
    quantile: float | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X, target = validate_data(self, unmasked(X), unmasked(y), y_numeric=True)
        self._fit(X, target, sample_weight)
        self.coef_, self.intercept_ = self.model_.coef, self.model_.intercept
        return self

    def predict(self, X: Data) -> np.ndarray:
        rows = self._checked(X)
        return self.model_.predict(rows)

    def score(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², as for any regressor, whose own checks would not see a mask."""
        return float(super().score(X, unmasked(y), unmasked(sample_weight)))


class Classifier(ClassifierMixin, _Estimator):
    """Logistic regression for two classes, with the options of `Regressor`. By default it has no penalty."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X, labels = validate_data(self, unmasked(X), unmasked(y))
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if (count := len(self.classes_)) != 2:
            found = "one class" if count == 1 else f"{count:,} classes"
            raise InputError(f"Only binary classification is supported, and y has {found}")
        self._fit(X, codes, sample_weight, loss="logistic")
        self.coef_, self.intercept_ = self.model_.coef[None], np.array([self.model_.intercept])
        return self

    def decision_function(self, X: Data) -> np.ndarray:
        """The log-odds of the second class."""
        rows = self._checked(X)
        return self.model_.predict_linear(rows)

    def predict_proba(self, X: Data) -> np.ndarray:
        return sigmoid(np.outer(self.decision_function(X), [-1, 1]))

    def predict_log_proba(self, X: Data) -> np.ndarray:
        return -np.logaddexp(0, np.outer(self.decision_function(X), [1, -1]))

    def predict(self, X: Data) -> np.ndarray:
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    def score(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy, as for any classifier, whose own checks would not see a mask."""
        return float(super().score(X, unmasked(y), unmasked(sample_weight)))
