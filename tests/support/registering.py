"""Ids that a test registers, as a notebook would."""

import warnings
from contextlib import contextmanager

import gymnasium


@contextmanager
def registered(name, entry_point, **options):
    before = gymnasium.registry.get(name)
    with warnings.catch_warnings(action="ignore"):  # of an id that is registered again
        gymnasium.register(name, entry_point, **options)
    try:
        yield name
    finally:
        del gymnasium.registry[name]
        gymnasium.registry.update({name: before} if before else {})
