import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from jaxreg.sklearn import Classifier, Regressor


@pytest.mark.filterwarnings("ignore::jaxreg.RankWarning", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        Regressor(),
        Regressor(l2=0.01),
        Regressor(l1=0.01, devices=1),
        Regressor(loss="poisson", l2=0.01),
        # The checks' classes are separable.
        pytest.param(Classifier(), marks=pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")),
        Classifier(l1=0.01, l2=0.01),
    ],
    ids=repr,
)
def test_passes_every_estimator_check(estimator):
    results = check_estimator(estimator)
    assert len(results) > 40
    # scikit-learn itself skips this one unless SCIPY_ARRAY_API is set.
    assert {r["check_name"] for r in results if r["status"] != "passed"} <= {"check_array_api_input"}


def test_matches_ridge_in_a_pipeline(H):
    X, y = H
    ours = make_pipeline(StandardScaler(), Regressor(l2=0.1, scale="none")).fit(X, y)
    theirs = make_pipeline(StandardScaler(), Ridge(alpha=0.1 * len(y))).fit(X, y)
    np.testing.assert_allclose(ours[-1].coef_, theirs[-1].coef_, rtol=1e-10)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-10)


def test_the_classifier_matches_logistic_regression(H):
    X, labels = StandardScaler().fit_transform(H[0]), np.where(np.sin(H[1]) + H[1] / 200 > 2, "dear", "cheap")
    ours, theirs = Classifier().fit(X, labels), LogisticRegression(alpha=0, tol=1e-12).fit(X, labels)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), rtol=1e-6)
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()


def test_grid_search_finds_the_degree():
    x = np.random.default_rng(0).uniform(-1, 1, (60, 1))
    search = GridSearchCV(Regressor(), {"degree": [1, 2, 3]}).fit(x, x[:, 0] ** 3 - x[:, 0])
    assert search.best_params_ == {"degree": 3}


def test_learning_rate_descends_and_names_are_kept(H):
    frame = pd.DataFrame(H[0], columns=["size", "bed", "age"])
    model = Regressor(learning_rate=0.5, steps=200).fit(frame, H[1]).model_
    assert (model.solver, model.alpha, len(model.history)) == ("gd", 0.5, 200)
    assert model.features == ["size", "bed", "age"]


def test_the_rest_of_the_library_does_not_need_scikit_learn():
    program = (
        "import sys; sys.modules['sklearn'] = None; import jaxreg\n"
        "print(jaxreg.fit([1, 2, 3], [2, 4, 6]).coef.round(9)); import jaxreg.sklearn"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[2.]\n"
    assert "'sklearn' extra" in done.stderr
