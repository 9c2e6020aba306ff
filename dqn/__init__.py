"""Deep Q-Networks for Atari.

The public interface is the commands (`python -m dqn.train` and its siblings), their settings, the
files they write, the names below, and the classes of `dqn.wrappers`. All else is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dqn.policy import load_policy
    from dqn.preprocessing.batched import torch_pictures
    from dqn.preprocessing.make import make_env
    from dqn.preprocessing.streams import FrameStream, SlidingWindow

__version__ = "0.2.0"
__all__ = ["FrameStream", "SlidingWindow", "load_policy", "make_env", "torch_pictures"]

# Imported on first use, so that `--help` and the environments' workers do not wait for torch.
_MODULES = {
    "FrameStream": "dqn.preprocessing.streams",
    "SlidingWindow": "dqn.preprocessing.streams",
    "load_policy": "dqn.policy",
    "make_env": "dqn.preprocessing.make",
    "torch_pictures": "dqn.preprocessing.batched",
}


def __getattr__(name: str) -> Any:
    if name == "wrappers":
        return import_module("dqn.wrappers")
    if name not in _MODULES:
        raise AttributeError(f"module 'dqn' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "wrappers", "__version__"]
