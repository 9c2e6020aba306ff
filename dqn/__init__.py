"""Deep Q-Networks for Atari.

The public interface is the commands `python -m dqn.train` and `python -m dqn.evaluate`, their
settings, and the files they write. The modules of this package are internal and may change.
"""

__version__ = "0.1.0"
