#!/usr/bin/env bash
# Runs the device tests and the GPU benchmark from a bare checkout, with no network, in under 6 minutes.
# It fails if JAX finds no GPU. With --rehearse it runs the same on the CPU, on far fewer rows.
# It uses the Python that already has JAX for CUDA. Whatever else that Python lacks comes from .wheels/,
# which `make wheels` fills beforehand on a machine that has a network.
set -euo pipefail
cd "$(dirname "$0")/.."
case "$*" in
    "") backend=gpu test_seconds=130 benchmark_seconds=200 ;;
    --rehearse) backend=cpu test_seconds=0 benchmark_seconds=0; export JAX_PLATFORMS=cpu ;;  # 0 is no limit
    *) echo "usage: scripts/gpu.sh [--rehearse]" >&2; exit 2 ;;
esac
python=${PYTHON:-python3}
extra=$(mktemp -d)
trap 'rm -rf "$extra"' EXIT
export PYTHONPATH="$PWD:$extra${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1 XLA_PYTHON_CLIENT_PREALLOCATE=false

found=$("$python" -c "import jax; print(jax.default_backend())")
if [ "$found" != "$backend" ]; then
    echo "JAX finds no GPU, only the $found; to try this script without one, give --rehearse" >&2
    exit 1
fi

has() { "$python" -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$1'))"; }
while read -r module package; do
    if ! has "$module"; then
        wheel=$(ls .wheels/"$package"-*.whl 2>/dev/null | tail -n 1) || true
        [ -n "$wheel" ] || { echo "$module is missing: run 'make wheels' first" >&2; exit 2; }
        "$python" -m zipfile -e "$wheel" "$extra"
    fi
done < scripts/wheels.txt

status=0
within() {
    timeout --kill-after=5 "$@" || { status=$?; echo "failed with status $status (124 is out of time): ${*:2}" >&2; }
}
# Nearly all of the tests' time goes into compiling, which several cores can share.
options=(-q -p no:cacheprovider -k "not lowers_for_cuda")
if [ "$backend" = gpu ] && has xdist; then options+=(-n auto --maxprocesses 8); fi
within "$test_seconds" "$python" -m pytest "${options[@]}" tests/devices/test_gpu_paths.py tests/devices/test_cuda.py
within "$benchmark_seconds" "$python" -m benchmarks gpu
exit $status
