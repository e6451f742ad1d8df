"""Takes a call of jaxreg through its own code as if its rows lay on an H100, and compiles what it launches.

The rows are a small table that claims to be a large one. Each program is compiled for the claimed shapes.
It is then run on the small table, so that the call can go on, or gives zeros where its results are large.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import numpy as np
from jax.experimental.topologies import get_topology_desc

from benchmarks.compiled.hlo import counted
from jaxreg.runtime import placement, programs

MEMORY = 84_942_979_072
_H100 = f"""
gpu_device_info {{
  threads_per_block_limit: 1024 threads_per_warp: 32 shared_memory_per_block: 49152
  shared_memory_per_core: 233472 threads_per_core_limit: 2048 core_count: 132 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98 device_memory_size: {MEMORY}
  shared_memory_per_block_optin: 232448 cuda_compute_capability {{ major: 9 }}
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
}}
platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 10 }} runtime_version {{ major: 12 minor: 9 }}
device_description_str: "NVIDIA H100 80GB HBM3"
"""
_MOST_COMPUTED = 1 << 23


def h100() -> jax.Device:
    """A device that can be compiled for, but not run on. It takes JAX's CUDA plugin."""
    return get_topology_desc("h100", "cuda", target_config=_H100, topology="1x1x1").devices[0]


class Launch(NamedTuple):
    name: str
    counts: Counter[str]
    """As `hlo.counted` gives them. A wait of the host for this program's results is one more sync."""
    temporary: int


@dataclass
class Ledger:
    launches: list[Launch] = field(default_factory=list)
    fetched: int = 0
    """Bytes that have come to the host."""
    waited_for: int = 0
    """How many of the launches are known to have ended."""


class Held:
    """An array on the device. Any arithmetic on it fails, so no work escapes the count."""

    sharding = None

    def __init__(self, ledger: Ledger, shape: tuple[int, ...], dtype: Any, value: np.ndarray | None) -> None:
        self.shape, self.dtype, self.ndim, self.size = shape, np.dtype(dtype), len(shape), math.prod(shape)
        self.value, self._ledger, self._launches, self._fetched = value, ledger, len(ledger.launches), False

    def __len__(self) -> int:
        return self.shape[0]

    def devices(self) -> set[jax.Device]:
        return {jax.devices()[0]}

    def __getitem__(self, rows: slice | np.ndarray) -> "Held":
        """A sample of the rows. Its bytes are counted once fetched, but not its kernel or its wait."""
        index = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        value = self.value[index % len(self.value)]
        return Held(self._ledger, value.shape, value.dtype, value)

    def take(self, rows: np.ndarray, axis: int) -> "Held":
        assert axis == 0
        return self[rows]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        ledger = self._ledger
        if self._launches > ledger.waited_for:
            ledger.waited_for = self._launches
            ledger.launches[self._launches - 1].counts["syncs"] += 1
        ledger.fetched += self.size * self.dtype.itemsize * (not self._fetched)
        self._fetched = True
        return np.array(np.zeros(self.shape, self.dtype) if self.value is None else self.value, dtype)


@contextmanager
def as_on_a_gpu(kind: type) -> Iterator[None]:
    """jaxreg plans as it does for a GPU, and takes arrays of this kind to be on one."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(placement.Placement, "on_cpu", False))
        stack.enter_context(patch.object(placement.Placement, "memory", int(0.75 * MEMORY)))
        for module in ("jaxreg.data.sources", "jaxreg.runtime.arrays"):
            stack.enter_context(patch(f"{module}.on_devices", lambda value: isinstance(value, kind)))
        yield


@contextmanager
def dry_run(device: jax.Device) -> Iterator[Ledger]:
    ledger, jitted, known = Ledger(), programs._jitted, {}
    sharding = jax.NamedSharding(jax.sharding.Mesh([device], ("device",)), jax.P())

    def described(leaf: Any) -> jax.ShapeDtypeStruct:
        kind = leaf if isinstance(leaf, Held) else jax.typeof(leaf)
        weak = getattr(kind, "weak_type", False)
        return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=sharding, weak_type=weak)

    def intercepted(function: Callable[..., Any], options: Any, statics: Any, shapes: Any) -> Any:
        program = jitted(function, options, statics, shapes)

        def launch(*args: Any) -> Any:
            args = args[len(statics) :]
            if program not in known:
                lowered = program.lower(*statics, *jax.tree.map(described, args))
                binary = lowered.compile({"xla_gpu_autotune_level": 0})  # tuning would need the card
                temporary = binary.memory_analysis().temp_size_in_bytes
                known[program] = lowered.out_info, counted(binary.as_text()), temporary
            results, counts, temporary = known[program]
            ledger.launches.append(Launch(function.__name__, counts.copy(), temporary))
            held = [leaf for leaf in jax.tree.leaves(args) if isinstance(leaf, Held)]
            sizes = [math.prod(result.shape) for result in jax.tree.leaves(results)]
            if max(sizes) > _MOST_COMPUTED or any(leaf.value is None for leaf in held):
                return jax.tree.map(lambda result: Held(ledger, result.shape, result.dtype, None), results)
            small = jax.tree.map(lambda leaf: leaf.value if isinstance(leaf, Held) else leaf, args)
            return jax.tree.map(
                lambda result: Held(ledger, result.shape, result.dtype, np.asarray(result)),
                program(*statics, *small),
            )

        return launch

    with (
        as_on_a_gpu(Held),
        patch.object(programs, "_jitted", intercepted),
        patch.object(placement.Placement, "put", lambda self, tree, axis=None: tree),
    ):
        yield ledger
