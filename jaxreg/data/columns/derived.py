"""Columns computed from others, such as `area=width*depth`. The text is parsed, and never run."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType

from jaxreg.data.columns.names import Names, quoted
from jaxreg.runtime.errors import InputError, unknown

MAX_DERIVED = 200
MAX_LENGTH = 1000
MAX_TOKENS = 200  # which also bounds the depth

_FUNCTIONS = ("log", "sqrt", "exp", "abs")
_OPERATORS = {  # as the array libraries name them
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "pow",
    ast.UAdd: "positive",
    ast.USub: "negative",
}
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<function>\w+)(?=\s*\()"
    r"|(?P<name>[^\W\d][\w.]*)|`(?P<awkward>[^`]+)`|(?P<symbol>\*\*|[-+*/^()])|(?P<stray>\S)"
)

# A column's name, a constant, or a function's name and its operands.
type Node = str | float | tuple[str, *tuple[Node, ...]]


@dataclass(frozen=True)
class Derived:
    name: str
    expression: str
    uses: tuple[str, ...]
    tree: Node

    def __str__(self) -> str:
        return f"{self.name}={self.expression}"

    def evaluate[Array](self, columns: Mapping[str, Array], xp: ModuleType) -> Array:
        """The column's values, computed with the array library `xp`."""

        def value(node: Node) -> Array:
            if isinstance(node, str):
                return columns[node]
            if isinstance(node, float):
                return xp.asarray(node)
            return getattr(xp, node[0])(*map(value, node[1:]))

        return value(self.tree)


def parse_derived(definitions: Iterable[str], columns: Iterable[str]) -> tuple[Derived, ...]:
    """Parses "name=expression" definitions, each of which may use the columns and the ones before it."""
    known = list(columns)
    derived: list[Derived] = []
    for definition in definitions:
        if len(derived) == MAX_DERIVED:
            raise InputError(f"too many derived columns; the limit is {MAX_DERIVED}")
        name, _, expression = (part.strip() for part in definition.partition("="))
        name = name.strip("` ")
        try:
            if not name or not expression:
                raise InputError("write it as name=expression")
            if name in known:
                raise InputError(f"there is already a column {quoted(name)}")
            derived.append(Derived(name, expression, *_parse(expression, Names(known))))
        except InputError as error:
            raise InputError(f"cannot derive {quoted(definition)}: ", error.message) from None
        known.append(name)
    return tuple(derived)


def parse_target(text: str, columns: Iterable[str], role: str = "target") -> Derived | None:
    """A target such as `log(price)`. None if the text is a column's name, or could only be meant as one."""
    names = Names(columns)
    if names.get(text) is not None or not re.search(r"[-+*/^(`]", text):
        return None
    try:
        return Derived(text, text, *_parse(text, names))
    except InputError as error:
        problem = f"the {role} {quoted(text)} is not a column, and cannot be computed: "
        raise InputError(problem, error.message) from None


def parse_offset(text: str, columns: Sequence[str]) -> Derived:
    """A column, or an expression such as `log(exposure)`."""
    if expression := parse_target(text, columns, "offset"):
        return expression
    name = Names(columns).find(text)
    return Derived(name, name, (name,), name)


def undefined_at(place: str, text: str) -> InputError:
    return InputError(
        f"{place}: {quoted(text)} has no finite value there "
        "(a division by 0, a log or root out of range, or an overflow)"
    )


def needed_by(features: Iterable[str], derived: tuple[Derived, ...]) -> list[str]:
    """The features, followed by every column that they are derived from."""
    needed = dict.fromkeys(features)
    for column in reversed(derived):
        if column.name in needed:
            needed.update(dict.fromkeys(column.uses))
    return list(needed)


def _parse(expression: str, names: Names) -> tuple[tuple[str, ...], Node]:
    tokens = list(_TOKEN.finditer(expression[:MAX_LENGTH]))
    if len(expression) > MAX_LENGTH or len(tokens) > MAX_TOKENS:
        raise InputError(f"the limit is {MAX_LENGTH} characters and {MAX_TOKENS} names, numbers and symbols")
    # Python's parser sees only symbols and placeholders, so a column may be called `class` or `a.b`.
    leaves: dict[str, str | float] = {}
    source = []
    for token in tokens:
        kind = str(token.lastgroup)
        text = token[kind]
        if kind == "stray":
            raise InputError(f"{quoted(text)} is not allowed; put awkward column names in `backticks`")
        if kind == "function" and text.lower() not in _FUNCTIONS:
            raise unknown("function", text, _FUNCTIONS)
        if kind in ("function", "symbol"):
            source.append(text.lower().replace("^", "**"))
        else:
            source.append(f"_{len(leaves)}")
            leaves[source[-1]] = float(text) if kind == "number" else names.find(text)
    uses = tuple(dict.fromkeys(leaf for leaf in leaves.values() if isinstance(leaf, str)))
    if not uses:
        raise InputError("it uses no column; put a name that looks like a number in `backticks`")
    try:
        return uses, _tree(ast.parse(" ".join(source), mode="eval").body, leaves)
    except SyntaxError:
        raise InputError("it is not a formula of + - * / ^, parentheses, log, sqrt, exp and abs") from None


def _tree(node: ast.expr, leaves: Mapping[str, str | float]) -> Node:
    match node:
        case ast.Name(id=placeholder) if placeholder in leaves:
            return leaves[placeholder]
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)], _tree(left, leaves), _tree(right, leaves)
        case ast.UnaryOp(op=sign, operand=operand):
            return _OPERATORS[type(sign)], _tree(operand, leaves)
        case ast.Call(func=ast.Name(id=function), args=[argument], keywords=[]) if function in _FUNCTIONS:
            return function, _tree(argument, leaves)
    raise SyntaxError
