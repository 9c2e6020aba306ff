"""Files on disk: atomic writes, the names and layout of a run's folder, serialization."""
