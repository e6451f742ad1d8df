"""Runs the labs. Exit status: 0 if every figure matches, 1 if one does not, 2 for a bad call or input."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from experiments import LABS, course
from experiments.lab import Lab
from jaxreg import InputError, JaxregError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments", description=__doc__)
    parser.add_argument("name", nargs="?", choices=LABS, metavar="NAME", help=f"one of {', '.join(LABS)}")
    parser.add_argument("--data", type=Path, default=course.FOLDER, metavar="DIR", help="the course's files")
    parser.add_argument("--out", type=Path, default=Path("out"), metavar="DIR", help="default: out")
    arguments = parser.parse_args(argv)

    labs = [
        Lab(name, arguments.data, arguments.out) for name in ([arguments.name] if arguments.name else LABS)
    ]
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
        for lab in labs:
            script = importlib.import_module(f"experiments.{lab.name}")
            print(f"\n== {lab.name}: {script.__doc__}")
            script.run(lab)
            lab.finish()
    except (JaxregError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError | OSError) else 1

    figures = [bool(figure["match"]) for lab in labs for figure in lab.figures if figure["match"] is not None]
    claims = [holds for lab in labs for holds in lab.claims.values()]
    print(f"\n{sum(figures)} of {len(figures)} figures match; {sum(claims)} of {len(claims)} claims hold.")
    if stand_ins := [lab.name for lab in labs if lab.synthetic]:
        print(f"On synthetic stand-ins, so not compared: {', '.join(stand_ins)}. See data/README.md.")
    print(f"Pictures and results are in {arguments.out}")
    return 0 if all(figures + claims) else 1


if __name__ == "__main__":
    sys.exit(main())
