from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class PytreeTypes:
    def __contains__(self, kind):
        return jax.tree_util.is_tree_node(kind)


# Flax 0.12.12's nnx imports this private name, which JAX 0.12.2 no longer has. It only asks what is in it.
vars(jax._src.tree_util).setdefault("_registry", PytreeTypes())

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared():
    """Finds a file of the reference data that lies beside the checkout, or skips the test."""

    def find(name):
        path = ROOT.parent / "shared" / "data" / name
        if not path.exists():
            pytest.skip(f"{name} is not in ../shared/data (the project does not ship it)")
        return path

    return find


@pytest.fixture
def H():
    """Synthetic houses (size, bed, age) with badly matched scales. Its optimal cost is 24.896219."""
    i = np.arange(100)
    X = np.column_stack([800 + 24 * (37 * i % 100), 1 + i % 5, 13 * i % 90]).astype(float)
    return X, 50 + X @ [0.2, 10, -1.5] + 10 * np.sin(i)


@pytest.fixture
def diabetes():
    table = np.loadtxt(ROOT / "data" / "diabetes.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


@pytest.fixture
def compilations():
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    jax.jit(lambda x: x)(0)
    assert seen.pop(), "the listener must hear compilations"
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
