"""Runs the scripts in experiments/. Exit status: 0 if all is as expected, 1 if not, 2 for bad input."""

import argparse
import ast
import json
import os
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from experiments import course
from jaxreg import InputError, JaxregError
from jaxreg.experiment import FOLDER_VARIABLE

HERE = Path(__file__).parent
_HELPERS = ("course", "fetch")


def scripts() -> dict[str, Path]:
    """Every file here is an experiment, unless its name starts with an underscore."""
    return {path.stem: path for path in sorted(HERE.glob("[!_.]*.py")) if path.stem not in _HELPERS}


def run(script: Path) -> int:
    """As `python SCRIPT` would, but in this process, so that JAX starts once."""
    arguments, sys.argv = sys.argv, [str(script)]
    try:
        print(f"\n== {script.stem}: {ast.get_docstring(ast.parse(script.read_bytes(), script)) or ''}")
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            print(f"error: {script.name} exited with: {stop.code}", file=sys.stderr)
        return int(bool(stop.code))
    except (JaxregError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError | OSError) else 1
    except Exception:  # one broken script need not stop the rest
        traceback.print_exc()
        return 1
    finally:
        sys.argv = arguments
    return 0


def _versions_of_files(folder: Path) -> set[tuple[Path, int, int]]:
    return {(path, path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob("*.json")}


def main(argv: Sequence[str] | None = None) -> int:
    found = scripts()
    parser = argparse.ArgumentParser(prog="python -m experiments", description=__doc__)
    parser.add_argument("name", nargs="?", choices=found, metavar="NAME", help=f"one of {', '.join(found)}")
    parser.add_argument("--data", type=Path, default=course.FOLDER, metavar="DIR", help="the course's files")
    out = os.environ.get(FOLDER_VARIABLE) or "out"
    parser.add_argument("--out", type=Path, default=out, metavar="DIR", help="default: out")
    arguments = parser.parse_args(argv)
    os.environ.update({FOLDER_VARIABLE: str(arguments.out), course.FOLDER_VARIABLE: str(arguments.data)})

    older = _versions_of_files(arguments.out)
    statuses = {name: run(found[name]) for name in ([arguments.name] if arguments.name else found)}
    written = (
        json.loads(path.read_bytes()) for path, *_ in sorted(_versions_of_files(arguments.out) - older)
    )
    records = [record for record in written if isinstance(record, dict) and "experiment" in record]

    figures = [each["match"] for record in records for each in record["figures"] if each["match"] is not None]
    claims = [holds for record in records for holds in record["claims"].values()]
    print(f"\n{sum(figures)} of {len(figures)} figures match; {sum(claims)} of {len(claims)} claims hold.")
    if stand_ins := [record["experiment"] for record in records if record["settings"].get("synthetic")]:
        print(f"On synthetic stand-ins, so not compared: {', '.join(stand_ins)}. See data/README.md.")
    if failed := [name for name, status in statuses.items() if status]:
        print(f"Failed: {', '.join(failed)}")
    print(f"Pictures and results are in {arguments.out}")
    return max(statuses.values())


if __name__ == "__main__":
    sys.exit(main())
