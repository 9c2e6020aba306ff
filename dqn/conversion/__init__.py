"""Policies from other libraries, and for other runtimes (docs/evaluating.md)."""
