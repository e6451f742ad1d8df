"""Counts what a program compiled for a GPU does, from the text of its optimised HLO.

Each fusion, library call or copy is one kernel. It moves each distinct operand once and each result once;
of an operand that it only slices or updates in place, just that part. No cache is assumed, and nor is any
second read within a kernel. A loop of known length counts that many times. Any other loop, and any branch,
makes the host wait for its condition: such a loop counts once, and a branch as its cheapest side.
"""

import math
import re
from collections import Counter
from typing import NamedTuple

_INSTRUCTION = re.compile(r"\s+(ROOT )?%(\S+) = (.*?) ([a-z][a-z-]*)\((.*?)\)(,.*)?$")
_VIEWS = {"bitcast", "reshape"}
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all", "opt-barrier"}
_SLICES = {"slice", "dynamic-slice", "gather"}


class Instruction(NamedTuple):
    name: str
    size: int
    """Of its results, in bytes."""
    operation: str
    operands: list[str]
    attributes: str

    def called(self, role: str) -> str:
        return re.findall(rf"\b{role}=%([\w.-]+)", self.attributes)[0]


type Computation = dict[str, Instruction]


def counted(text: str) -> Counter[str]:
    """The program's `kernels`, `syncs` and `bytes`, and its `open loops`, whose length it does not state."""
    computations: dict[str, Computation] = {}
    for line in text.splitlines():
        if start := re.match(r"(ENTRY )?%(\S+) \(", line):
            current = computations["ENTRY" if start[1] else start[2]] = {}
        elif found := _INSTRUCTION.match(line):
            _, name, shape, operation, operands, attributes = found.groups("")
            operands = [operands] if operation == "parameter" else re.findall(r"%([\w.-]+)", operands)
            current[name] = Instruction(name, _size(shape), operation, operands, attributes)
    return _count(computations, "ENTRY")


def _size(shape: str) -> int:
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, lengths.split(","))))
        for bits, lengths in re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shape)
    )


def _count(computations: dict[str, Computation], name: str) -> Counter[str]:
    total, own = Counter[str](), computations[name]
    for each in own.values():
        if each.operation == "while":
            turn = _count(computations, each.called("body"))
            if known := re.search(r'"known_trip_count":\{"n":"(\d+)"', each.attributes):
                total += {key: count * int(known[1]) for key, count in turn.items()}
            else:
                total += turn + _count(computations, each.called("condition"))
                total += {"syncs": 1, "open loops": 1}
        elif each.operation == "conditional":
            names = re.findall(r"%([\w.-]+)", each.attributes.partition("metadata=")[0])
            sides = [_count(computations, side) for side in names if side in computations]
            total += min(sides, key=lambda side: side["bytes"]) + Counter(syncs=1)
        elif each.operation == "call":
            total += _count(computations, each.called("to_apply"))
        elif each.operation in ("fusion", "fusion-start"):
            buffers = [_buffer(own, operand) for operand in each.operands]
            total += {"kernels": 1, "bytes": _fused_bytes(buffers, computations[each.called("calls")])}
        elif each.operation not in _FREE and not each.operation.endswith("-done"):
            read = sum(own[buffer].size for buffer in {_buffer(own, operand) for operand in each.operands})
            total += {"kernels": 1, "bytes": read + (read if each.operation == "copy-start" else each.size)}
    return total


def _buffer(own: Computation, name: str) -> str:
    return _buffer(own, own[name].operands[0]) if own[name].operation == "bitcast" else name


def _fused_bytes(operands: list[str], inside: Computation) -> int:
    def read(value: Instruction) -> int:
        parts = {}
        for user in inside.values():
            if value.name not in user.operands:
                continue
            first = user.operands[0] == value.name
            if user.operation in _VIEWS:
                parts["view"] = max(parts.get("view", 0), read(user))
            elif first and user.operation in _SLICES:
                parts[user.name] = user.size
            elif not (first and user.operation == "dynamic-update-slice"):
                return value.size
        return value.size if value is root else min(value.size, sum(parts.values()))

    def written(value: Instruction) -> int:
        if value.operation in ("tuple", "bitcast"):
            return sum(written(inside[operand]) for operand in value.operands)
        return inside[value.operands[1]].size if value.operation == "dynamic-update-slice" else value.size

    root, reads = list(inside.values())[-1], Counter[str]()
    for each in inside.values():
        if each.operation == "parameter":
            reads |= Counter({operands[int(each.operands[0])]: read(each)})
    return reads.total() + written(root)
