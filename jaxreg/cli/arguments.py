"""The flags of each command. This imports nothing heavy, so that `--help` answers at once."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from jaxreg import __version__
from jaxreg.runtime import limits
from jaxreg.runtime.errors import InputError, unknown


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _numbers(text: str) -> list[float]:
    """`0.01,0.1`, or `1e-3:1:16` for 16 log-spaced values, or a mix."""
    values: list[float] = []
    for part in text.split(","):
        try:
            if ":" not in part:
                values.append(float(part))
                continue
            first, last, length = part.split(":")
            low, high, count = float(first), float(last), int(length)
        except ValueError:
            raise argparse.ArgumentTypeError(f"{part!r} is neither a number nor FIRST:LAST:COUNT") from None
        if not (low > 0 and high > 0 and count >= 2):
            raise argparse.ArgumentTypeError(f"{part!r} needs positive ends and a count of 2 or more")
        if len(values) + count > limits.MAX_RUNS:
            raise argparse.ArgumentTypeError(f"the limit is {limits.MAX_RUNS:,} runs; use a coarser grid")
        # Fifteen digits keep round values round: 0.01, not 0.010000000000000004.
        values += [float(f"{low * (high / low) ** (i / (count - 1)):.15g}") for i in range(count)]
    return values


def _or_auto(text: str) -> str | list[float]:
    return text if text == "auto" else _numbers(text)


def _wholes(text: str, least: int, most: int) -> list[int]:
    """`3`, `1,3,5` or `1:13`, which includes 13."""
    values: list[int] = []
    for part in text.split(","):
        try:
            first, last = map(int, part.split(":") if ":" in part else (part, part))
        except ValueError:
            raise argparse.ArgumentTypeError(f"{part!r} is neither a whole number nor FIRST:LAST") from None
        if not least <= first <= last <= most:
            raise argparse.ArgumentTypeError(f"{part!r} must rise from {least} to at most {most:,}")
        if len(values) + last - first > limits.MAX_RUNS:
            raise argparse.ArgumentTypeError(f"the limit is {limits.MAX_RUNS:,} runs; use a coarser grid")
        values += range(first, last + 1)
    return values


def _degrees(text: str) -> list[int]:
    return _wholes(text, 1, limits.MAX_DEGREE)


def _seeds(text: str) -> list[int]:
    return _wholes(text, 0, 2**63 - 1)


def _sizes(text: str) -> list[int | None]:
    parts = ([None] if part == "all" else _wholes(part, 1, limits.MAX_STEPS) for part in text.split(","))
    return [size for part in parts for size in part]


def _start(text: str) -> tuple[list[float], float]:
    *coefficients, intercept = _numbers(text)
    return coefficients, intercept


def _count_or_name(text: str) -> int | str:
    return int(text) if text.lstrip("-").isdecimal() else text


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=LEVEL, such as region=south")
    return name.strip(), value


def _words(text: str) -> list[str]:
    return [word.strip().replace("-", "_") for word in text.split(",")]


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading (judged from the file unless given)").add_argument
    add("--delimiter", metavar="CHAR", help="a character, tab or space")
    add("--decimal", metavar="MARK", help=". or ,")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--skip", type=int, metavar="N", help="lines to pass over at the top")
    add("--dayfirst", action=argparse.BooleanOptionalAction, help="whether 01/02/2026 is in February")
    add("--sheet", type=_count_or_name, metavar="NAME", help="a spreadsheet's sheet, by name or from 1")


def _add_fitting(parser: argparse.ArgumentParser) -> None:
    formats = "CSV, TSV, text, gzip, Parquet or xlsx"
    parser.add_argument("file", metavar="FILE", help=f"{formats}; - for standard input")
    add = parser.add_argument_group("columns").add_argument
    add("--target", metavar="NAME", help='the column to predict (default: the last), or such as "log(price)"')
    add("--features", action="append", metavar="A,B", help="the columns to use (default: all the others)")
    add("--ignore", action="append", metavar="A,B", help="columns to leave out")
    add("--categorical", action="append", metavar="A,B", help="columns to treat as categories")
    add(
        "--baseline",
        action="append",
        type=_assignment,
        metavar="NAME=LEVEL",
        help="a category's reference level",
    )
    add("--derive", action="append", metavar="NAME=EXPR", help='a new column, such as "area=width*depth"')
    add("--missing", metavar="error|drop|mean", help="for missing numbers (default: drop the row)")
    add("--na", action="append", metavar="VALUE", help="another way that missing values are written")
    add("--not-na", action="append", metavar="VALUE", help="a value to take as written, such as -999 or NA")
    add("--weights", metavar="NAME", help="a column of relative precisions, whose unit does not matter")
    add("--counts", metavar="NAME", help="a column that says how many times each row is repeated")
    add(
        "--offset", metavar="NAME", help='added to the linear predictor: a column, or such as "log(exposure)"'
    )
    add("--clusters", metavar="NAME", help="a column of labels within which the errors may be correlated")

    add = parser.add_argument_group("model").add_argument
    add("--degree", type=_degrees, metavar="D", help="polynomial degree: 3, or in a sweep 1,3 or 1:13")
    add("--basis", metavar="orthogonal|power", help="for degrees above 1 (default: orthogonal)")
    add("--scale", type=_words, metavar="NAME", help="zscore (default), mean, max or none; a list compares")
    add("--l2", type=_or_auto, metavar="L", help="ridge strength, or auto; a list like --alpha's in a sweep")
    add("--l1", type=_or_auto, metavar="L", help="lasso strength, in the same way")
    add("--positive", action="store_true", default=None, help="keep every coefficient at or above 0")
    losses = "squared, huber, log_cosh, logistic, poisson or quantile"
    add("--loss", type=lambda text: text.replace("-", "_"), metavar="NAME", help=losses)
    add("--delta", type=float, metavar="D", help="Huber's threshold, in the target's units")
    add("--quantile", type=_numbers, metavar="Q", help="for that loss (default: 0.5); a list in a sweep")
    add("--covariance", metavar="classical|hc3|hac", help="how the standard errors are estimated")
    add("--intercept", action=argparse.BooleanOptionalAction, help="--no-intercept fits through the origin")
    folds = "a count, loo, blocks (consecutive rows), forward (train on the past), a column of labels, or 0"
    add("--folds", type=_count_or_name, metavar="K", help=f"{folds} for none")
    add("--seed", type=_seeds, metavar="N", help="for shuffling (default: 0); in a sweep 1,2 or 0:9")

    add = parser.add_argument_group("descent").add_argument
    add("--alpha", type=_or_auto, metavar="A", help="learning rate: 0.1, auto; in a sweep 0.1,1 or 1e-3:1:16")
    add("--steps", type=int, metavar="N", help="exactly this many updates")
    solvers = "auto, direct, newton, bfgs, gd, momentum, adam, lbfgs or sgd"
    add("--solver", type=_words, metavar="NAME", help=f"{solvers}; a list compares")
    add("--batch-size", type=_sizes, metavar="N", help="rows in a mini-batch; in a sweep 1,32,all")
    add("--epochs", type=int, metavar="N", help="passes of mini-batches")
    add("--schedule", metavar="NAME", help="constant, linear, cosine or invscaling")
    add("--start", type=_start, metavar="W1,...,B", help="scaled coefficients, then the intercept")
    add("--dtype", metavar="float64|float32")
    add("--devices", type=_count_or_name, metavar="N", help="a count, all, cpu or gpu")
    _add_reading(parser)


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    top = _Parser(
        prog="jaxreg",
        description="Linear and polynomial regression by gradient descent, on JAX.",
        epilog="Exit status: 0 done; 1 no usable result; 2 bad call or input.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"jaxreg {__version__}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, usage: str, summary: str) -> argparse.ArgumentParser:
        usage = f"jaxreg {name} {usage} [options]"
        parser = commands.add_parser(
            name, prog=f"jaxreg {name}", usage=usage, help=summary, description=summary, allow_abbrev=False
        )
        if name not in ("predict", "score", "show"):
            _add_fitting(parser)
        if name != "report":
            parser.add_argument("--json", action="store_true", help="print one JSON object")
        return parser

    sweep = command("sweep", "FILE", "run many rates, degrees or penalties at once, and say which to use")
    fit = command("fit", "FILE", "fit one model")
    for parser, which in ((sweep, "best model"), (fit, "model")):
        parser.add_argument("--plot", metavar="PNG", help="draw the result")
        parser.add_argument("--save", metavar="MODEL", help=f"save the {which} as JSON")
    sweep.add_argument("--save-runs", metavar="FILE", help="save the whole sweep, for jaxreg show")
    show = command("show", "SAVED", "print a saved model or sweep")
    show.add_argument("model", metavar="SAVED")
    show.add_argument("--plot", metavar="PNG", help="draw it")

    predict = command("predict", "MODEL FILE", "predict with a saved model, one row for each row of the file")
    score = command("score", "MODEL FILE", "rate a saved model on new rows")
    for parser in (predict, score):
        add = parser.add_argument
        add("model", metavar="MODEL")
        add("file", metavar="FILE", help="a table with the model's columns; - for standard input")
        _add_reading(parser)
    score.add_argument("--target", metavar="NAME", help="if it has another name than in training")
    score.add_argument("--weights", metavar="NAME", help="a column that weighs the rows")
    add = predict.add_argument
    add("--out", metavar="CSV", help="write here instead of to standard output")
    add("--keep", action="append", metavar="A,B", help="columns to copy beside the predictions")
    add("--interval", action="store_true", help="add bounds for a new observation, or with a link, the mean")
    add("--confidence", action="store_true", help="add bounds for the mean instead")
    add("--level", type=float, metavar="P", help="of the interval (default: 0.95)")

    command("check", "FILE", "verify every built-in loss's gradient on these data")
    report = command("report", "FILE --out HTML", "write a one-page report")
    report.add_argument("--out", metavar="HTML", required=True)
    return top, commands.choices


def parse(argv: Sequence[str]) -> argparse.Namespace:
    top, commands = _parsers()
    if argv and not argv[0].startswith("-") and argv[0] not in commands:
        raise unknown("command", argv[0], commands)
    arguments, rest = top.parse_known_args(_with_negative_values(argv) or ["--help"])
    parser = commands[arguments.command]
    for word in rest:
        if word.startswith("--"):
            raise unknown("option", word.partition("=")[0], parser._option_string_actions)
    if rest:
        parser.error(f"unexpected argument {rest[0]!r}")
    return arguments


def _with_negative_values(argv: Sequence[str]) -> list[str]:
    """argparse takes `-1e-3` or `-1,2` for a flag unless it is joined to its own."""
    joined: list[str] = []
    for word in argv:
        if joined and joined[-1].startswith("--") and word[:1] == "-" and word[1:2] in set("0123456789."):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined
