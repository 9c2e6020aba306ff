"""Policies from other libraries, and for other runtimes (docs/converting.md)."""
