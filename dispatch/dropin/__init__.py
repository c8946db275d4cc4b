"""Functions with the signatures of NumPy and SciPy."""
