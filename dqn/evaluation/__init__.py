"""Playing a trained policy, for its scores or to watch it (docs/evaluating.md)."""
