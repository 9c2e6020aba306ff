"""The settings: types, ranges, descriptions and valid combinations. The values are in `conf/`."""
