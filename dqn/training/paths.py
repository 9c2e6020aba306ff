"""Which backend a run's agent gets, and why. `learner` names the kernels; a *path* is their use."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import torch

from dqn.accel.choice import choose_learner
from dqn.accel.compiled.support import can_shift, obstacle
from dqn.accel.torch_backend import TorchBackend
from dqn.accel.triton.support import obstacle as triton_obstacle
from dqn.algorithm.backend import Backend
from dqn.augmentation import RandomShift
from dqn.callbacks.callback import Callback
from dqn.config.settings import LearnerName, TrainConfig
from dqn.environments.spec import probe
from dqn.networks import custom


class Path(NamedTuple):
    name: Literal["torch", "triton", "fused", "layer"]
    description: str  # for the opening line


def resolve_learner(config: TrainConfig, callbacks: Collection[Callback]) -> LearnerName:
    reason = None if config.learner == "torch" else _why_not_kernels(config, callbacks)
    return choose_learner(config.learner, _kernels_for(config), reason)


def choose_path(config: TrainConfig, callbacks: Collection[Callback] = ()) -> Path:
    """Takes resolved settings."""
    if config.learner == "triton":
        return Path("triton", "the triton learner")
    if config.learner == "compiled":
        if reason := _why_not_fused(config, callbacks):
            return Path("layer", f"the compiled learner as a layer of torch ({reason})")
        return Path("fused", "the compiled learner")
    kernels, reason = _kernels_for(config), _why_not_kernels(config, callbacks)
    why = f"the {kernels} one {reason}" if reason else f"learner=torch; learner={kernels} is faster"
    return Path("torch", f"the torch learner ({why})")


def backend_for(path: Path) -> type[Backend]:
    if path.name == "torch":
        return TorchBackend
    if path.name == "triton":
        from dqn.accel.triton.backend import TritonBackend  # only a CUDA build of torch has Triton

        return TritonBackend
    from dqn.accel.compiled.backends import FusedBackend, LayerBackend  # Numba is slow to import

    return FusedBackend if path.name == "fused" else LayerBackend


def _kernels_for(config: TrainConfig) -> LearnerName:
    """The learner with kernels that the settings name, or else the one for their device."""
    if config.learner in ("compiled", "triton"):
        return config.learner
    return "triton" if torch.device(config.device).type == "cuda" else "compiled"


def _why_not_kernels(config: TrainConfig, callbacks: Collection[Callback]) -> str | None:
    spaces = probe(config.setup)
    if _kernels_for(config) == "triton":
        return triton_obstacle(config, spaces)
    if shifts := [each for each in callbacks if isinstance(each, RandomShift)]:
        is_supported = len(shifts) == 1 and can_shift(shifts[0], config.network, spaces)
        if not is_supported or _why_not_fused(config, callbacks):
            return "does not support RandomShift with these settings or callbacks"
    return obstacle(config.network, config.preprocess, spaces, torch.device(config.device))


def _why_not_fused(config: TrainConfig, callbacks: Collection[Callback]) -> str | None:
    """The fused kernels own the weights, so nothing else may change or add to those."""
    others = [each for each in callbacks if not isinstance(each, RandomShift)]
    if names := [type(each).__name__ for each in others if each.affects_result]:
        return f"{' and '.join(names)} may change the networks"
    if config.optimizer.custom:
        return "optimizer.custom steps the weights"
    if config.network.head == "iqn":
        return "network.head=iqn has no fused kernels"
    if config.precision == "bfloat16":
        return "the head is in bfloat16"
    loss = config.agent.custom_loss and custom.Loss(config.agent.custom_loss, config.network.head)
    return "agent.custom_loss has weights" if loss and list(loss.parameters()) else None
