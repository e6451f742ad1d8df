"""What only least squares allows: the exact solver, leave-one-out and standard errors."""
