"""Training, loading and evaluating runs from Python (docs/python.md)."""
