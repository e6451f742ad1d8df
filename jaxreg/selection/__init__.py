"""The public calls: they check options once, plan the runs and score them on held-out rows."""
