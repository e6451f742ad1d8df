"""A text file as blocks of whole records in UTF-8, so that blocks can be parsed apart and in parallel."""

__lazy_modules__ = ["charset_normalizer"]

import codecs
import gzip
import re
from collections.abc import Generator, Iterator
from typing import BinaryIO

import numpy as np
from charset_normalizer import from_bytes

from jaxreg.data.tables.source import Source
from jaxreg.runtime.errors import InputError

FIRST_BLOCK_BYTES = 1 << 20
BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 16 << 20
MAX_BLANK_BYTES = 4 << 20
PART = 1 << 19

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # by preference: nearly any bytes are valid in the last


def read_blocks(source: Source, skip: int, *, report: bool = False) -> Generator[bytes]:
    """The file below its first `skip` lines."""
    with source.reporting(), open(source.path, "rb") as file:
        stream = gzip.open(file) if source.magic.startswith(b"\x1f\x8b") else file  # noqa: SIM115
        rest = b""
        for count, (piece, is_last) in enumerate(_utf8_pieces(stream, source.name)):
            if len(piece) > MAX_BLANK_BYTES and piece.isspace():
                raise InputError(f"{source.name} has over {MAX_BLANK_BYTES >> 20} MB of blank lines in a row")
            if skip:
                lines = (rest + piece).splitlines(keepends=True)
                passed = min(skip, len(lines) - (not is_last))  # the last line may go on
                piece, rest, skip = b"".join(lines[passed:]), b"", skip - passed
            end = 0 if skip else len(piece) if is_last else _last_record_end(piece, rest.count(b'"'))
            if (end or is_last) and (block := b"".join([rest, memoryview(piece)[:end]])):
                rest = b""
                yield block
            rest += piece[end:]
            if len(rest) > MAX_LINE_BYTES:
                raise InputError(f"{source.name} has a line over the limit of {MAX_LINE_BYTES >> 20} MB")
            if report and count:
                source.progress(file.tell(), source.size)


def count_byte(block: bytes, byte: bytes) -> int:
    """Several times faster than `bytes.count`, since each part fits the cache."""
    codes = np.frombuffer(block, np.uint8)
    return sum(int(np.count_nonzero(codes[i : i + PART] == byte[0])) for i in range(0, len(block), PART))


def whole_lines(text: bytes, most: int) -> bytes:
    """About that many lines that are not empty, from the start of a block."""
    lines = re.match(rb"(?:[\r\n]*+[^\r\n]++){0,%d}+[\r\n]{0,2}" % most, text)
    end = lines.end() if lines else 0
    return text if end == len(text) else text[: _last_record_end(text[:end], 0)]


def _utf8_pieces(stream: BinaryIO | gzip.GzipFile, name: str) -> Iterator[tuple[bytes, bool]]:
    """The stream in pieces, and whether each is the last. The first to go beyond ASCII tells the encoding."""
    decoder = None
    size, is_last = FIRST_BLOCK_BYTES, False
    while not is_last:
        piece = stream.read(size)
        size, is_last = BLOCK_BYTES, len(piece) < size
        if decoder is None and not piece.isascii():
            piece += b"" if is_last else _rest_of_character(stream, piece)
            decoder = codecs.getincrementaldecoder(_encoding_of(piece, name))()
        try:
            yield decoder.decode(piece, is_last).encode() if decoder else piece, is_last
        except UnicodeError:
            raise InputError(f"{name} is cut short or mixes text encodings; save it as UTF-8") from None


def _rest_of_character(stream: BinaryIO | gzip.GzipFile, piece: bytes) -> bytes:
    """Reads on to an ASCII byte, two bytes at a time so that UTF-16 stays whole too."""
    more = b""
    while not (more or piece)[-1:].isascii() and len(more) < 10_000 and (pair := stream.read(2)):
        more += pair
    return more


def _encoding_of(sample: bytes, name: str) -> str:
    # Tables are not prose, so no amount of punctuation should rule an encoding out.
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100.0)
    if not matches:
        raise not_text(name)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding))
    return "utf_8_sig" if match.encoding == "utf_8" and match.bom else match.encoding


def not_text(name: str) -> InputError:
    return InputError(f"{name} is not Parquet, a spreadsheet or text in UTF-8, UTF-16 or Windows-1252")


def _last_record_end(piece: bytes, quotes_before: int) -> int:
    """Just past the last line break outside quotes, or 0 if there is no line break."""
    newline = b"\n" if b"\n" in piece else b"\r"
    last = end = piece.rfind(newline) + 1
    quotes = quotes_before + (count_byte(piece, b'"') - piece.count(b'"', end) if b'"' in piece else 0)
    for _ in range(1000):
        if quotes % 2 == 0:
            return end
        previous = piece.rfind(newline, 0, max(end - 1, 0)) + 1
        quotes -= piece.count(b'"', previous, end)
        end = previous
    return last  # the odd quote is a plain character, as in 5" disk
