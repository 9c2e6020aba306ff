"""The settings: their types, ranges and valid combinations. The values are in `conf/`."""
