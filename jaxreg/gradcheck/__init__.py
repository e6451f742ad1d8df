"""Check a hand-written gradient against `jax.grad` and finite differences, or a cost against another."""

from jaxreg.gradcheck.check import check_gradient
from jaxreg.gradcheck.report import CostMismatch, CostReport, GradientReport, Mismatch, Slip
from jaxreg.gradcheck.values import check_cost

__all__ = ["CostMismatch", "CostReport", "GradientReport", "Mismatch", "Slip", "check_cost", "check_gradient"]
