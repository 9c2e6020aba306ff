"""The settings' values, as the YAML files that Hydra composes."""
