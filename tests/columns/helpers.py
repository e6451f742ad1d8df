import numpy as np

from jaxreg.data.columns import as_table, prepare


def gather(table, target="y", **options):
    """The dataset, and its X and y in one piece."""
    dataset = prepare(as_table(table), target=target, **options)
    batches = dataset.scan(list)
    assert all(len(batch.y) and np.isfinite(batch.X).all() for batch in batches)
    return dataset, np.concatenate([b.X for b in batches]), np.concatenate([b.y for b in batches])


def encoded(encoding, table):
    return np.concatenate(list(encoding.encode(as_table(table))))
