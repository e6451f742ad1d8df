"""The mathematics, in pure JAX: losses, the cost, and the hand-derived gradients that check it."""
