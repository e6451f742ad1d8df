"""The stated limits of size. Each is checked before the memory is asked for."""

from jaxreg.runtime.errors import InputError

MAX_DEGREE = 100
MAX_TERMS = 5_000
MAX_RUNS = 2_000_000
MAX_STEPS = 1_000_000_000
MAX_UPDATES = 2_000_000_000
MAX_SUMMARY_VALUES = 50_000_000
MAX_COEFFICIENTS = 25_000_000
MAX_RECORDED_VALUES = 100_000_000
MAX_ROW_VALUES = 1_000_000_000
HISTORY_VALUES = 10_000_000
LARGEST, SMALLEST = 1e150, 1e-150
"""Magnitudes whose squares float64 can still add up."""


def refuse_above(limit: int, size: int, request: str, unit: str, remedy: str) -> None:
    if size > limit:
        shown = f"{size:,}" if size < 10**18 else f"over 1e{len(str(size)) - 1}"
        raise InputError(request, f" needs {shown} {unit}, and the limit is {limit:,}; ", remedy)
