"""From rows to a small design matrix: polynomial bases, the one-pass summary, folds and scalers."""
