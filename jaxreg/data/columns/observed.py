"""A column of new rows, such as their target, read as a model read its own and level with its predictions."""

from dataclasses import replace

import numpy as np

from jaxreg.data.columns.derived import parse_target
from jaxreg.data.columns.encoding import Encoding
from jaxreg.data.columns.names import Names
from jaxreg.data.columns.reading import Input, MissingCodes, Reader
from jaxreg.data.columns.table import HEAD_ROWS, Table
from jaxreg.data.columns.totals import Totals, labelled_columns


def observed(model: Encoding, table: Table, text: str, classes: tuple[str, ...] = ()) -> np.ndarray:
    """The column or expression named, with NaN where it is missing."""
    expression = parse_target(text, table.names)
    names = expression.uses if expression else (Names(table.names).find(text),)
    known = {column.name: column for column in (*model.columns, *model.answers)}
    columns = tuple(replace(known.get(n, Input(n)), levels=classes or None, mean=None) for n in names)
    features, derived = ((text,), (expression,)) if expression else (names, ())
    alone = Encoding(columns, features, derived, model.na, not_na=model.not_na, decimal=model.decimal)
    return np.concatenate([np.empty((0, 1)), *alone.encode(table)])[:, 0]


def without_totals(model: Encoding, table: Table, y: np.ndarray) -> np.ndarray:
    """The target with NaN in the rows that sum up others in the model's columns."""
    head = table.head(table.names[:2])
    with np.errstate(all="ignore"):
        adds_up = np.isclose(np.nancumsum(y)[HEAD_ROWS // 2 : -1], y[HEAD_ROWS // 2 + 1 :], 0.005, 0).any()
    # Reading text is slow, so a long table is searched only if there is a sign of a total.
    labels = list(head.texts.keys() & table.names[:2]) if adds_up else labelled_columns(head)
    names, settled = Names(table.names), dict[int, bool]()
    wanted = (column for column in (*model.columns, *model.answers) if not (column.levels or column.unit))
    columns = {found: column for column in wanted if (found := names.get(column.name))}
    while columns and labels:
        totals, places, start = Totals(len(columns), settled), [], 0
        reader = Reader(table, MissingCodes(model.na), columns, model.decimal)
        for chunk in table.chunks(list({*columns, *labels})):
            matrix, sums = reader.numbers(chunk, list(columns))
            ends = start + np.cumsum(np.ones(len(chunk), int) if chunk.skipped is None else chunk.skipped + 1)
            places += (ends[totals.among(chunk, [matrix], sums)] - 1).tolist()
            start = int(ends.max(initial=start))
        if not (revisions := totals.revisions()):
            return np.where(np.isin(np.arange(len(y)), places), np.nan, y)
        settled |= revisions
    return y
