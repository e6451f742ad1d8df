"""What a call returns: models and sweeps, their text and their saved formats."""
