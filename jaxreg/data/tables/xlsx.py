"""What the spreadsheet library does not tell of a sheet, or only after it has taken the memory."""

import re
import zipfile
from collections.abc import Iterator
from itertools import chain
from xml.etree import ElementTree

from jaxreg.data.columns.names import quoted
from jaxreg.data.tables.source import Source
from jaxreg.runtime.errors import InputError

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 20_000_000
MAX_EMPTY_CELLS = 5_000_000  # in a sheet that is nearly all empty
MAX_TEXT_BYTES = 100 << 20

_PLACE = rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)??r=["']([A-Z]{1,3}+)(\d{1,9}+)["'][^<>]*+(?<!/)>"""
_SHARED = re.compile(rb"""\st=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,9})<""")
_FORMULA = re.compile(_PLACE + rb"\s*<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*<[^<>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?")


def require_modest(source: Source) -> None:
    if source.magic.startswith(b"PK"):
        with zipfile.ZipFile(source.path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                limit = MAX_UNPACKED_BYTES >> 20
                raise InputError(f"{source.name} unpacks to over the limit of {limit:,} MB; save it as CSV")


def require_small_sheet(name: str, rows: int, columns: int, stored: int = MAX_CELLS) -> None:
    """The library holds every cell up to the last row and column, empty or not."""
    if rows * columns > (limit := min(MAX_CELLS, MAX_EMPTY_CELLS + 10 * stored)):
        raise InputError(
            f"the sheet {quoted(name)} spans {rows:,} rows and {columns:,} columns, over the limit of "
            f"{limit:,} cells; delete any stray cell far from the table, or save it as CSV"
        )


def uncomputed_cells(source: Source, name: str) -> list[tuple[int, int]]:
    """The rows, from 1, and columns, from 0, of formulas with no stored value. Refuses a sheet too large."""
    if not source.magic.startswith(b"PK"):
        return []
    with zipfile.ZipFile(source.path) as archive:
        members = {member.rpartition("xl/")[2].lower(): member for member in archive.namelist()}
        if "workbook.xml" not in members or "_rels/workbook.xml.rels" not in members:
            return []
        book, links = (archive.read(members[m]) for m in ("workbook.xml", "_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(links)}
        sheets = (
            s.attrib for s in ElementTree.fromstring(book).iterfind(".//{*}sheet") if s.get("name") == name
        )
        target = next(
            (targets.get(v, "") for sheet in sheets for k, v in sheet.items() if k.endswith("}id")), ""
        )

        def pieces(member: str, end: bytes) -> Iterator[bytes]:
            if member in members:
                with archive.open(members[member]) as stream:
                    rest = b""
                    while more := stream.read(max(8 << 20, len(rest))):
                        piece, cut, rest = (rest + more).rpartition(end)
                        yield piece + cut

        strings = chain.from_iterable(
            re.split(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>", p)[:-1] for p in pieces("sharedstrings.xml", b"si>")
        )
        sizes = dict(enumerate(map(len, strings)))
        height = width = stored = text = 0
        formulas: list[tuple[bytes, ...]] = []
        for piece in pieces(target.rpartition("xl/")[2].lower(), b"row>"):
            if places := re.findall(_PLACE, piece):
                letters, numbers = map(set, zip(*places, strict=True))
                height, width = max(height, *map(int, numbers)), max(width, *map(_column, letters))
            stored += len(places)
            shared = sum(sizes.get(int(index), 0) for index in _SHARED.findall(piece))
            if (
                text := text + max(len(piece) + shared - 150 * piece.count(b" r="), 0)
            ) > MAX_TEXT_BYTES:  # less the markup
                raise InputError(
                    f"the sheet {quoted(name)} has over the limit of {MAX_TEXT_BYTES >> 20} MB of text"
                )
            # A formula whose result is text may well be empty.
            found = _FORMULA.finditer(piece) if b"<f" in piece or b":f" in piece else ()
            formulas += [formula.groups(b"") for formula in found if b'"str"' not in formula[0]]
    require_small_sheet(name, height, width, stored)
    # Some writers store 0 for every formula, and ask for all to be computed on opening.
    zeros = re.search(rb'fullCalcOnLoad="(1|true)"', book) and all(value == b"0" for *_, value in formulas)
    return [(int(row), _column(letters) - 1) for letters, row, value in formulas if zeros or not value]


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
