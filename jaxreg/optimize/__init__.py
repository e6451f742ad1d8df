"""The engine: descent on any JAX cost, its solvers and its verdicts. It knows nothing of regression."""
