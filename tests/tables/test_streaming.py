import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jaxreg.data.columns import prepare
from jaxreg.data.tables import parquet
from tests.columns.helpers import gather

i = np.arange(1200)
FRAME = pd.DataFrame({"x": i % 17 / 4, "kind": np.where(i % 3, "b", "c"), "y": i % 7})


@pytest.fixture(params=["csv", "parquet"])
def save(request, read, streamed, monkeypatch):
    monkeypatch.setattr(parquet, "_MAX_BATCH_ROWS", 100)
    return lambda frame, **options: read(getattr(frame, f"to_{request.param}")(index=False), **options)


def test_a_regular_file_is_read_once(save):
    reports = []
    dataset = prepare(save(FRAME, progress=lambda done, total: reports.append(done / total)), target="y")
    batches = dataset.scan(list)
    assert len(batches) > 10
    assert reports == sorted(reports) and reports[-1] == 1
    assert [batch.y.tolist() for batch in dataset.scan(list)] == [batch.y.tolist() for batch in batches]
    assert dataset.rows == 1200


@pytest.mark.parametrize(
    ("change", "options", "names"),
    [
        ({"kind": FRAME.kind.mask(i == 1150, "a")}, {}, ("x", "kind=b", "kind=c")),
        ({"kind": np.where(i < 1100, "a", "b")}, {"features": ["kind"]}, ("kind=b",)),
        ({"kind": FRAME.kind.mask(i > 1050, np.char.add("n", i.astype(str)))}, {}, ("x",)),
        ({"x": FRAME.x.mask(i % 5 == 0)}, {"missing": "mean"}, ("x", "kind=c")),
        ({"x": FRAME.x.mask(i < 1100)}, {"missing": "mean"}, ("x", "kind=c")),
        ({"x": FRAME.x.mask(i < 400)}, {}, ("x", "kind=c")),
    ],
    ids=["new category", "second category", "free text", "mean", "late mean", "late values"],
)
def test_late_surprises_give_the_same_result_as_in_memory(save, change, options, names):
    frame = FRAME.assign(**change)
    dataset, X, y = gather(save(frame), **options)
    frame = frame.fillna({"x": frame.x.mean()}) if options.get("missing") else frame.dropna()
    assert dataset.encoding.names == names
    assert_allclose(X, pd.get_dummies(frame, prefix_sep="=")[list(names)].astype(float), rtol=1e-13)
    assert y.tolist() == frame.y.tolist()
    assert dataset.dropped_rows == 1200 - len(frame)


def test_a_reducer_may_stop_early(save):
    dataset = prepare(save(FRAME.assign(kind=FRAME.kind.mask(i == 1150, "a"))), target="y")
    assert dataset.scan(next).X.shape[1] == 3
    assert dataset.rows == 1200


def test_labels_and_arrays_line_up_across_batches(save):
    table = save(FRAME.assign(fold=np.array(list("zyx"))[i // 400]))
    batches = prepare(table, target=i, weights=2 * i, labels="fold").scan(list)
    _, y, weights, labels = (
        np.concatenate(parts) for parts in zip(*(batch[:4] for batch in batches), strict=True)
    )
    assert (y.tolist(), weights.tolist()) == (list(i), list(2 * i))
    assert np.array_equal(labels[:, None] == labels, i[:, None] // 400 == i // 400)
