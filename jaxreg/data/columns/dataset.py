"""A table prepared for fitting: batches of finite numbers, as often as they are asked for."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress

import numpy as np

from jaxreg.data.columns.derived import Derived, parse_derived, parse_offset, parse_target, undefined_at
from jaxreg.data.columns.encoding import Encoding
from jaxreg.data.columns.kinds import Kind, Kinds, Revised
from jaxreg.data.columns.names import Names, as_tuple, quoted
from jaxreg.data.columns.origins import origin_of
from jaxreg.data.columns.reading import MissingCodes
from jaxreg.data.columns.roles import Request, Source, columns_of
from jaxreg.data.columns.screening import Findings
from jaxreg.data.columns.survey import Rows, Survey
from jaxreg.data.columns.table import Table
from jaxreg.data.columns.totals import labelled_columns
from jaxreg.design.batch import Batch
from jaxreg.objective.losses import SQUARED, Loss
from jaxreg.runtime.errors import InputError, Keyword, unknown

HELD_BYTES = 32 << 20
MISSING_POLICIES = ("drop", "error", "mean")


def prepare(
    table: Table,
    *,
    target: Source | None,
    features: Sequence[str] | None = None,
    derive: Sequence[str] = (),
    missing: str = "drop",
    na: str | float | Sequence[str | float] = (),
    not_na: str | float | Sequence[str | float] = (),
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    weights: Source | None = None,
    labels: Source | None = None,
    clusters: Source | None = None,
    offset: Source | None = None,
    loss: Loss = SQUARED,
    classes: tuple[str, ...] = (),
    baseline: Mapping[str, object] | None = None,
    intercept: bool = True,
    weights_name: str = "weights",
    y_series: str | None = None,
) -> "Dataset":
    """Says how to fit on a table. Only its first rows are read until the result is scanned.

    `target`, `weights`, `labels`, `clusters` and `offset` are column names, or arrays with a value for each
    row. The target and the offset may be expressions. `y_series` is the name that its values came with.
    With no target, it is the last usable column. With no `features`, every other usable column is one.
    """
    if missing not in MISSING_POLICIES:
        raise unknown("way to treat missing values", missing, MISSING_POLICIES)
    if not table.names:
        raise InputError("the table has no columns")
    derived = parse_derived(as_tuple(derive), table.names)
    stored = Names(table.names)
    every = Names([*table.names, *(column.name for column in derived)])
    if not isinstance(baseline, Mapping | None):
        raise InputError(Keyword("baseline"), " must map columns to levels, such as {'region': 'south'}")
    chosen, ignored = None if features is None else every.find_all(features), every.find_all(ignore)
    y = _target(target, table, derived)
    row_weights = _source(weights, stored, weights_name, np.float64)

    added = parse_offset(offset, table.names) if isinstance(offset, str) else offset

    answers: list[str] = []
    namesakes: dict[str, str] = {}
    if isinstance(y, np.ndarray):
        copies, others = origin_of(y, y_series, table, [name for name in table.names if name not in ignored])
        others = others if len(table.names) > 1 else []  # as in fit(d.x, np.sin(d.x))
        others += [column.name for column in derived if column.name == y_series]
        y, answers = copies[0] if copies else y, [*copies, *others]
        namesakes |= dict.fromkeys(others, "has the name of y; if y is something else, pass y.to_numpy()")

    numeric = {*columns_of(y), *columns_of(row_weights), *columns_of(added)}
    orders = {name: order for name, order in table.categories.items() if name not in numeric}
    request = Request(
        target=y,
        weights=row_weights,
        weights_name=weights_name,
        labels=_source(labels, stored, "folds", np.intp),
        clusters=_source(clusters, stored, "clusters", np.intp),
        offset=added,
        loss=loss,
        classes=classes,
        features=chosen,
        derived=derived,
        categorical=(*stored.find_all(categorical), *orders),
        ignore=ignored,
        missing=missing,
        na=tuple(dict.fromkeys(as_tuple(na))),
        not_na=tuple(dict.fromkeys(as_tuple(not_na))),
        orders=orders,
        baseline={stored.find(str(name)): str(level) for name, level in (baseline or {}).items()},
        intercept=intercept,
        answers=tuple(answers),
        reserved=tuple(table.index),
        namesakes=namesakes,
    )
    return Dataset(table, request)


def _target(given: Source | None, table: Table, derived: Sequence[Derived]) -> Source | Derived | None:
    if not isinstance(given, str):
        return _source(given, Names(table.names), "y", np.float64)
    names = [*table.names, *(column.name for column in derived)]
    target = parse_target(given, names) or Names(names).find(given)
    for name in columns_of(target):
        if name not in table.names:
            raise InputError(f"{quoted(name)} is derived; give its expression in ", Keyword("target"))
    return target


def _source(given: Source | None, names: Names, role: str, dtype: type) -> Source | None:
    if given is None or isinstance(given, str):
        return None if given is None else names.find(given)
    values: np.ndarray = np.asarray(given, dtype)
    if values.ndim != 1:
        raise InputError(f"{role} must be a column's name or one value a row, not shape {values.shape}")
    return values


class _EncodingChanged(Exception):
    """Later rows do not fit the encoding that the first ones suggested."""


class Dataset:
    """The attributes describe the last scan. `encoding` and `target` are also set while a reducer runs."""

    encoding: Encoding
    target: str
    rows: int
    dropped_rows: int
    dropped_by_column: dict[str, int]
    notes: list[str]

    def __init__(self, table: Table, request: Request) -> None:
        self._table, self._request = table, request
        self._held: list[Rows] | None = None
        self._surveyed = False
        names, na = request.candidates(table.names), MissingCodes(request.na, request.not_na)
        head = table.head(names)
        if not len(head):
            raise InputError("the table has no rows of data")
        # Reading text is slow, so an unused column is searched for labels only if there is a sign of a total.
        labels, spare = labelled_columns(head), table.names[:2]
        with suppress(InputError):
            labels += labelled_columns(head if set(spare) <= set(names) else table.head(spare))
        self._findings = Findings(Kinds(table, head, names, request.categorical, na), labels, spare)

    def scan[Result](self, reducer: Callable[[Iterator[Batch]], Result], packed: bool = False) -> Result:
        """Returns `reducer(batches)`. The reducer may be cut short by an exception and called afresh.

        That lets a large table be read only once: the encoding is guessed from its first rows, and a second
        pass is needed only if later rows change it. If `packed`, the batches follow `encoding.packing`.
        """
        while not self._surveyed:
            with suppress(Revised), closing((survey := self._survey()).read()) as unread:
                self.target = survey.target
                results = self._first_pass(survey, unread, reducer, packed)
                self._conclude(survey)
                if results:
                    return results[0]
        if self._held is not None:
            return reducer(self._batches(self._held, packed))
        with closing(Survey(self._table, self._request, self._findings).read()) as unread:
            return reducer(self._batches(unread, packed))

    def _survey(self) -> Survey:
        try:
            return Survey(self._table, self._request, self._findings)
        except InputError:  # a column that begins empty may be what was lacking
            for name in [name for name, kind in self._findings.kinds.items() if kind is Kind.EMPTY][:10]:
                self._findings.kinds.reconsider(name)
            raise

    def _first_pass[Result](
        self,
        survey: Survey,
        unread: Iterator[Rows],
        reducer: Callable[[Iterator[Batch]], Result],
        packed: bool,
    ) -> list[Result]:
        """Completes the survey. Returns the reducer's result in a list if it could be had along the way."""
        ahead: deque[Rows] = deque()
        size = 0
        for rows in unread:
            ahead.append(rows)
            size += 8 * len(rows.y) * (rows.numbers.shape[1] + len(rows.levels) + 1)
            if size > HELD_BYTES and len(ahead) > 1:
                break
        else:
            self._held = list(ahead)
            return []

        def confirmed() -> Iterator[Rows]:
            while ahead:
                yield ahead.popleft()
            for rows in unread:
                if survey.encoding() != self.encoding:
                    raise _EncodingChanged
                yield rows

        results = []
        if self._request.missing != "mean":
            self.encoding = survey.encoding()
            if self.encoding.names:
                with suppress(_EncodingChanged):
                    results.append(reducer(self._batches(confirmed(), packed)))
        deque(unread, maxlen=0)
        return results if results and survey.encoding() == self.encoding else []

    def _conclude(self, survey: Survey) -> None:
        self.encoding = survey.encoding()
        self.rows = survey.rows_used
        self.dropped_rows = survey.rows_read - survey.rows_used
        self.dropped_by_column = dict(survey.dropped)
        self.notes = survey.notes()
        self._surveyed = True

    def _batches(self, source: Iterable[Rows], packed: bool) -> Iterator[Batch]:
        for rows in source:
            for span, X in self.encoding.designs(rows.numbers, rows.levels, packed):
                X, offset = self.encoding.split(X, packed)
                self._require_defined(X, offset, rows, span.start)
                extras = (rows.weights, rows.labels, rows.offset, rows.clusters)
                batch = Batch(
                    X, rows.y[span], *(None if values is None else values[span] for values in extras)
                )
                yield batch if offset is None else batch._replace(offset=offset)

    def _require_defined(self, X: np.ndarray, offset: np.ndarray | None, rows: Rows, start: int) -> None:
        if offset is not None and self.encoding.offset and (undefined := np.isnan(offset)).any():
            raise undefined_at(rows.locate(start + int(undefined.argmax())), self.encoding.offset.name)
        features = self.encoding.features
        for column in self.encoding.derived:
            if column.name in features:
                undefined = np.isnan(X[:, features.index(column.name) - len(features)])
                if undefined.any():
                    raise undefined_at(rows.locate(start + int(undefined.argmax())), str(column))
