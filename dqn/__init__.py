"""Deep Q-Networks for Atari.

The public interface is the commands (`python -m dqn.train` and its siblings), their settings, the
files they write, the names below, and the classes of `dqn.wrappers` and `dqn.augmentation`. All
else is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dqn.system.forking import survive_forks
from dqn.system.garbage import collector_paused

if TYPE_CHECKING:
    from dqn.api.evaluation import evaluate_policy as evaluate_policy
    from dqn.api.run import load_run as load_run
    from dqn.api.trainer import Trainer as Trainer
    from dqn.callbacks.callback import Callback as Callback
    from dqn.environments.make_env import make_env as make_env
    from dqn.policies.policy import load_policy as load_policy
    from dqn.preprocessing.streams import FrameStream as FrameStream
    from dqn.preprocessing.streams import SlidingWindow as SlidingWindow
    from dqn.preprocessing.torch_frames import torch_pictures as torch_pictures

__version__ = "0.3.0"

# Imported on first use, so that `--help` and the environments' workers do not wait for torch.
_MODULES = {
    "Callback": "dqn.callbacks.callback",
    "Trainer": "dqn.api.trainer",
    "evaluate_policy": "dqn.api.evaluation",
    "load_run": "dqn.api.run",
    "FrameStream": "dqn.preprocessing.streams",
    "SlidingWindow": "dqn.preprocessing.streams",
    "load_policy": "dqn.policies.policy",
    "make_env": "dqn.environments.make_env",
    "torch_pictures": "dqn.preprocessing.torch_frames",
}
__all__ = list(_MODULES)

survive_forks()


def __getattr__(name: str) -> Any:
    if name in ("augmentation", "wrappers"):
        return import_module(f"dqn.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'dqn' has no attribute {name!r}")
    with collector_paused():
        return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "augmentation", "wrappers", "__version__"]
