"""From screens to observations (docs/preprocessing.md)."""
