"""The built-in losses on real data, where least squares leaves weights and residuals near their kinks."""

from pathlib import Path

import jaxreg


def test_all_six_losses_pass_with_a_lasso_penalty():
    table = jaxreg.read_table(Path(__file__).parents[2] / "data" / "diabetes.csv")
    checks = jaxreg.check_losses(table, l1=0.1)
    assert len(checks) == 6
    assert checks.ok, checks
