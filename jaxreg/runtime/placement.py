"""Which JAX devices a piece of work runs on, and under which JAX settings."""

import contextvars
import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state, take_current_trace
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxreg.runtime.errors import InputError, JaxregError, Keyword
from jaxreg.runtime.limits import MAX_ROW_VALUES
from jaxreg.runtime.threads import require_jax_threads

# Below this much arithmetic a step, launching a kernel takes longer than the CPU takes for the step.
_WORTH_AN_ACCELERATOR = 100_000
# Of the rows: as given, scaled and padded, and room to work in. Mini-batches hold two shuffles besides.
_COPIES, _COPIES_IN_BATCHES = 3, 5
_LOST_CONTACT = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "UNKNOWN", "INTERNAL")
_TRANSFERS = ("host_to_device", "device_to_device", "device_to_host")
_SETTINGS = {
    "debug_nans": False,  # a diverged run is a result
    "debug_infs": False,
    "disable_jit": False,
    "numpy_rank_promotion": "allow",
    "numpy_dtype_promotion": "standard",
}
# JAX keeps its default device for each thread, but a context variable follows the work into our pool.
_callers_device = contextvars.ContextVar[jax.Device | str | None]("callers_device", default=None)

with jax.core.eval_context():
    _UNTRACED = get_opaque_trace_state()


def precision_for(dtype: type | np.dtype) -> str | None:
    """Of matrix products. GPUs round float32 to TF32; the CPU's fastest code serves only the default."""
    return None if dtype == np.float64 else "highest"


@contextmanager
def precision(dtype: type = np.float64) -> Iterator[None]:
    """jaxreg's JAX settings, for this thread and block only, outside the caller's trace and mesh."""
    require_jax_threads()
    device = jax.config.jax_default_device
    wanted = {
        "default_device": device or _callers_device.get(),
        "enable_x64": dtype is np.float64,
        "default_matmul_precision": precision_for(dtype),
        **_SETTINGS,
    }
    with ExitStack() as stack:
        for name, value in wanted.items():
            if getattr(jax.config, f"jax_{name}") != value:  # entering one is slow beside a small sweep
                stack.enter_context(getattr(jax, name)(value))
        if any(getattr(jax.config, f"jax_transfer_guard_{way}") for way in _TRANSFERS):
            stack.enter_context(jax.transfer_guard("allow"))
        if device is not None:
            stack.callback(_callers_device.reset, _callers_device.set(device))
        if get_opaque_trace_state() != _UNTRACED:  # under `jit`, even concrete data would give tracers
            stack.enter_context(jax.core.eval_context())
        if not jax.sharding.get_abstract_mesh().empty:
            with take_current_trace():  # or `set_mesh` refuses under a named axis, as in `shard_map`
                stack.enter_context(jax.set_mesh(None))
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:  # JAX raises either, by where it runs out
            if isinstance(error, JaxregError) or not str(error).startswith("RESOURCE_EXHAUSTED"):
                raise
            raise _out_of_memory(str(error)) from error


def _out_of_memory(report: str) -> JaxregError:
    asked = re.search(r"allocat\w+ (?:request for )?([\d.]+ ?(?:[KMGTP]iB|bytes|B))", report)
    return JaxregError(
        "the device ran out of memory" + (f" when asked for {asked[1]} more" if asked else ""),
        "; free other arrays on it, use fewer rows or runs at a time, or give more ",
        Keyword("devices"),
    )


@dataclass(frozen=True)
class Placement:
    """One or more devices, as a one-dimensional mesh."""

    devices: tuple[jax.Device, ...]

    @property
    def on_cpu(self) -> bool:
        return bool(self.devices[0].platform == "cpu")

    @property
    def one_cpu(self) -> bool:
        """Whether the host's own threads may share the work."""
        return self.on_cpu and len(self.devices) == 1

    @property
    def memory(self) -> int | None:
        """The bytes that JAX may use on each device. None for the CPU, which states no limit."""
        return (self.local.devices[0].memory_stats() or {}).get("bytes_limit")

    def most_row_values(self, split: bool) -> int:
        """How many values of the rows a solver may hold: `split` among the devices, or in mini-batches."""
        if (memory := self.memory) is None:
            return MAX_ROW_VALUES
        return (
            len(self.local.devices) * memory // (8 * _COPIES) if split else memory // (8 * _COPIES_IN_BATCHES)
        )

    @property
    def spans_processes(self) -> bool:
        return any(device.process_index != jax.process_index() for device in self.devices)

    @property
    def local(self) -> "Placement":
        return Placement(tuple(d for d in self.devices if d.process_index == jax.process_index()))

    @contextmanager
    def session(self) -> Iterator[None]:
        """jaxreg's settings, and a plain error in place of a failed exchange between processes."""
        try:
            with precision():
                yield
        except jax.errors.JaxRuntimeError as error:
            if not self.spans_processes or error.error_code_string not in _LOST_CONTACT:
                raise
            raise JaxregError("another process of this job has failed or cannot be reached") from error

    def put[Arrays](self, tree: Arrays, axis: int | None = None) -> Arrays:
        """Split along `axis`, or whole on every device. Of several processes, each passes its own part."""
        if self.spans_processes:
            return jax.make_array_from_process_local_data(_sharding(self.devices, axis), tree)
        return jax.device_put(tree, _sharding(self.devices, axis))


@functools.cache
def _sharding(devices: tuple[jax.Device, ...], axis: int | None) -> jax.Device | NamedSharding:
    if len(devices) == 1:
        return devices[0]
    spec = PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, "shard")
    return NamedSharding(Mesh(np.array(devices), ("shard",)), spec)


def requested(devices: object) -> Placement:
    """The `devices` option: a device, a list of them, a count, "all", or a platform such as "gpu"."""
    if isinstance(devices, jax.Device):
        return Placement((devices,))
    if isinstance(devices, str):
        try:
            return Placement(tuple(jax.devices(None if devices == "all" else devices)))
        except RuntimeError:
            raise InputError(
                Keyword("devices", devices), f": JAX has no such devices, only {jax.devices()}"
            ) from None
    if isinstance(devices, int | np.integer):
        if not 1 <= devices <= jax.local_device_count():
            raise InputError(Keyword("devices", int(devices)), f": JAX has {jax.local_device_count()} here")
        return Placement(tuple(jax.local_devices()[:devices]))
    listed = tuple(devices) if isinstance(devices, Sequence | np.ndarray) else ()
    if all(isinstance(device, jax.Device) for device in listed) and 0 < len(set(listed)) == len(listed):
        return Placement(listed)
    raise InputError("devices must be distinct JAX devices, a count, 'all', 'cpu' or 'gpu'")


def holding(array: jax.Array | np.ndarray) -> Placement:
    """The devices that a JAX array is on."""
    devices = (jax.numpy.asarray(array) if isinstance(array, np.ndarray) else array).devices()
    return Placement(tuple(sorted(devices, key=lambda device: device.id)))


def with_automatic_axes(array: jax.Array) -> jax.Array:
    """The same shards. On a mesh's explicit axes, JAX refuses any operation whose sharding is unstated."""
    sharding = array.sharding
    if not isinstance(sharding, NamedSharding) or sharding.mesh.are_all_axes_auto:
        return array
    with precision():
        mesh = Mesh(sharding.mesh.devices, sharding.mesh.axis_names)
        return jax.device_put(array, NamedSharding(mesh, sharding.spec))


def default(work_a_step: float) -> Placement:
    """JAX's default device, unless the job is so small that the CPU is faster."""
    chosen = jax.config.jax_default_device
    device = chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]
    platforms = jax.config.jax_platforms
    if device.platform != "cpu" and work_a_step < _WORTH_AN_ACCELERATOR and "cpu" in (platforms or "cpu"):
        device = jax.local_devices(backend="cpu")[0]
    return Placement((device,))


@contextmanager
def on_host() -> Iterator[None]:
    """jaxreg's settings, with the CPU as the default device: for small calls on rows in host memory."""
    with precision():
        wanted = default(0).devices[0]
        with nullcontext() if wanted == default(np.inf).devices[0] else jax.default_device(wanted):
            yield
