"""What a checkpoint holds of the training loop: all but the replay buffer, saved in chunks."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from dqn.algorithm.loop import TrainingLoop
from dqn.system.stopwatch import Stopwatch


def state_of(loop: TrainingLoop) -> dict[str, Any]:
    return {
        "steps": loop.steps,
        "updates": loop.updates,
        "target_syncs": loop.target_syncs,
        "loss_and_q_sums": loop.loss_and_q_sums,
        "exploration_rng": loop.exploration_rng.bit_generator.state,
        "noise_rng": loop.noise_rng.bit_generator.state,
        "sampler": loop.sampler.state_dict(),
        "seconds": loop.stopwatch.seconds(),
        "agent": loop.learner.state_dict(),
        "lr": loop.learner.optimizer.lr,
        "horizon": list(loop.replay.horizon),
        "envs": loop.envs.state_dict(),
    }


def restore(loop: TrainingLoop, state: Mapping[str, Any], on_step: Callable[[], object]) -> bool:
    """Call it once replay is restored. Returns whether the unfinished episodes were rebuilt."""
    loop.steps, loop.updates = state["steps"], state["updates"]
    loop.target_syncs = state["target_syncs"]
    loop.loss_and_q_sums.copy_(torch.tensor(state["loss_and_q_sums"]))
    loop.exploration_rng.bit_generator.state = state["exploration_rng"]
    loop.noise_rng.bit_generator.state = state["noise_rng"]
    loop.sampler.load_state_dict(state["sampler"])
    loop.learner.load_state_dict(state["agent"])
    loop.learner.optimizer.lr = state.get("lr", loop.config.optimizer.lr)
    loop.replay.set_horizon(*state.get("horizon", loop.replay.horizon))
    rebuilt = loop.envs.load_state_dict(state["envs"], on_step)
    if not rebuilt:
        loop.replay.truncate(loop.envs.start())
    loop.stopwatch = Stopwatch(state["seconds"])
    return rebuilt
