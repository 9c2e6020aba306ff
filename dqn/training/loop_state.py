"""What a checkpoint holds of the training loop: all but the replay buffer, saved in chunks."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from dqn.algorithm.agent import Agent
from dqn.algorithm.extensions.own_optimizer import OwnOptimizer
from dqn.algorithm.extensions.rollout_loop import RolloutLoop
from dqn.algorithm.loop import TrainingLoop
from dqn.callbacks.edited_network import MAKE_IT_AGAIN
from dqn.callbacks.stored_state import decode, encode
from dqn.errors import UserError
from dqn.networks.edits import load_weights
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
        "agent": agent_state(loop.agent),
        "lr": loop.agent.optimizer.lr,
        "horizon": list(loop.replay.horizon),
        "envs": loop.envs.state_dict(),
        "extras": loop.replay.extras.fields,
        **({"rollout_values": loop.values} if isinstance(loop, RolloutLoop) else {}),
    }


def restore(loop: TrainingLoop, state: Mapping[str, Any], on_step: Callable[[], object]) -> bool:
    """All but the agent, once replay is restored. Returns whether the episodes were rebuilt."""
    loop.steps, loop.updates = state["steps"], state["updates"]
    loop.target_syncs = state["target_syncs"]
    loop.loss_and_q_sums.copy_(torch.tensor(state["loss_and_q_sums"]))
    loop.exploration_rng.bit_generator.state = state["exploration_rng"]
    loop.noise_rng.bit_generator.state = state["noise_rng"]
    loop.sampler.load_state_dict(state["sampler"])
    loop.replay.extras.declare_as_stored(state["extras"])
    if isinstance(loop, RolloutLoop):
        loop.values[:] = state["rollout_values"]
    loop.agent.optimizer.lr = state["lr"]
    loop.replay.set_horizon(*state["horizon"])
    rebuilt = loop.envs.load_state_dict(state["envs"], on_step)
    if not rebuilt:
        loop.replay.truncate(loop.envs.start())
    loop.stopwatch = Stopwatch(state["seconds"])
    return rebuilt


def agent_state(agent: Agent) -> dict[str, Any]:
    """The same on every backend, so that a run can move between them."""
    agent.backend.publish()
    weights, moments = agent.trained_weights(), agent.optimizer.state
    state: dict[str, Any] = {key: each.state_dict() for key, each in _modules(agent).items()}
    state["optimizer"] = {name: moments[each] for name, each in weights.items()}
    if isinstance(agent.optimizer, OwnOptimizer):
        state["own_optimizer"] = encode(agent.optimizer.inner.state_dict(), agent.optimizer.name)
    state["frozen"] = [name for name, each in weights.items() if not each.requires_grad]
    state["in_eval_mode"] = [name for name, it in agent.online.named_modules() if not it.training]
    if agent.user.gradient_norm is not None:
        state["gradient_norm"] = agent.user.gradient_norm
    return state


def restore_agent(agent: Agent, state: Mapping[str, Any]) -> None:
    for key, module in _modules(agent).items():
        try:
            load_weights(module, state[key])
        except (RuntimeError, AttributeError) as error:
            cause = " ".join(str(error).split())
            raise UserError(f"The saved weights do not fit ({cause}). {MAKE_IT_AGAIN}") from None
    agent.user.follow_changes()
    weights, moments = agent.trained_weights(), agent.optimizer.state
    for name, weight in weights.items():
        for key, array in state["optimizer"].get(name, {}).items():
            moments[weight][key].copy_(torch.as_tensor(array))
    if isinstance(agent.optimizer, OwnOptimizer):
        agent.optimizer.inner.load_state_dict(decode(state["own_optimizer"], agent.device))
    if state["frozen"] is not None:
        for name, weight in weights.items():
            weight.requires_grad_(name not in state["frozen"])
        for name, layer in agent.online.named_modules():
            layer.training = name not in state["in_eval_mode"]
    if agent.user.gradient_norm is not None:
        agent.user.gradient_norm.fill_(float(state["gradient_norm"]))
    agent.backend.adopt()
    agent.user.follow_changes()


def _modules(agent: Agent) -> dict[str, nn.Module]:
    """By their keys in the state."""
    target = {} if agent.target is agent.online else {"target": agent.target}
    extras = {"extras": agent.extras} if len(agent.extras) else {}
    return {"online": agent.online, **target, **extras, **agent.objective.saved_modules()}
