"""From settings to a training loop that is ready to step."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import torch

from dqn.accel.choice import choose_learner
from dqn.accel.compiled.support import obstacle
from dqn.accel.torch_learner import HookedLearner, TorchLearner
from dqn.accel.triton.support import obstacle as triton_obstacle
from dqn.algorithm.extensions.callbacks import Callback, works_inside_updates
from dqn.algorithm.learner import Learner
from dqn.algorithm.loop import TrainingLoop
from dqn.config.settings import SHARES_OF_STEPS, LearnerName, TrainConfig
from dqn.config.validation import dotted, override
from dqn.environments.spec import probe
from dqn.environments.vector.interface import Environments
from dqn.environments.vector.make import auto_workers, make_environments
from dqn.networks import custom
from dqn.networks.q_network import QNetwork
from dqn.policies.warm_start import fitting_policy
from dqn.replay.buffer import Replay
from dqn.replay.layout import replay_layout
from dqn.system import devices
from dqn.training import first_network, placement


def resolve(config: TrainConfig, callbacks: Collection[Callback] = ()) -> TrainConfig:
    """Fills in each `auto` and percentage, so that the settings alone describe the run."""
    device = devices.pick_device(config.device, trains=True)
    config = replace(config, device=str(device))
    if config.env.num_envs == "auto":
        config = replace(config, env=replace(config.env, num_envs=devices.auto_num_envs(device)))
    reason = None if config.learner == "torch" else why_not_kernels(config, callbacks)
    config = replace(config, learner=choose_learner(config.learner, kernels_for(config), reason))
    if config.precision == "auto":
        # Q-values need float32, and a user's own network would give them in bfloat16.
        can_use = config.learner != "compiled" and not config.network.is_wholly_custom
        pays = can_use and devices.has_native_bfloat16(device)
        config = replace(config, precision="bfloat16" if pays else "float32")
    if config.threads == "auto":
        config = replace(config, threads=devices.auto_threads())
    if config.env.workers == "auto":
        workers = auto_workers(config.setup, int(config.env.num_envs))
        config = replace(config, env=replace(config.env, workers=workers))
    values = dotted(config)
    shares = {key: values[key] for key in SHARES_OF_STEPS if isinstance(values[key], str)}
    steps = {key: round(config.steps * float(share[:-1]) / 100) for key, share in shares.items()}
    return override(config, steps)


def kernels_for(config: TrainConfig) -> LearnerName:
    """The learner with kernels that the settings name, or else the one for their device."""
    if config.learner in ("compiled", "triton"):
        return config.learner
    return "triton" if torch.device(config.device).type == "cuda" else "compiled"


def why_not_kernels(config: TrainConfig, callbacks: Collection[Callback] = ()) -> str | None:
    for callback in filter(works_inside_updates, callbacks):
        return f"does not support hooks inside an update, as {type(callback).__name__} has"
    device, spaces = torch.device(config.device), probe(config.setup)
    if kernels_for(config) == "triton":
        return triton_obstacle(config, spaces)
    return obstacle(config.network, config.preprocess, spaces, device, config.precision)


def build_loop(
    config: TrainConfig,
    envs: Environments | None = None,
    launches_before: int = 0,
    callbacks: Collection[Callback] = (),
) -> TrainingLoop:
    """Takes resolved settings. `envs` stands in for the game that they name.

    After earlier launches, the loop is left for `loop_state.restore` to fill.
    """
    device = torch.device(config.device)
    configure_process(config)
    spaces = envs.spaces if envs else probe(config.setup)
    custom.check_loss(config, spaces.num_actions)
    network = first_network.build_network(config, spaces)
    placement.check_batch_fits(config, spaces)
    is_new = launches_before == 0
    trained = None
    if is_new and config.init_from:
        trained = fitting_policy(config.init_from, config, spaces, network)
    hooks = list(filter(works_inside_updates, callbacks))
    steps_ahead = max([config.agent.n_step, *(each.sequence_steps for each in hooks)])
    layout = replace(
        replay_layout(config, spaces), max_truncations=launches_before, n_step=steps_ahead
    )
    replay = placement.allocate_replay(layout, config, spaces)
    replay.set_horizon(config.agent.n_step, config.agent.discount)
    envs = envs or make_environments(
        config.setup,
        layout.num_envs,
        device,
        workers=config.env.workers,
        terminal_on_life_loss=config.env.terminal_on_life_loss,
    )
    if is_new:
        first_network.set_first_weights(network, config, envs, trained)
    loop = TrainingLoop(config, envs, replay, build_learner(network, replay, config, hooks))
    if is_new:
        loop.start()
    return loop


def configure_process(config: TrainConfig) -> None:
    # The kernels have threads of their own, and torch's would spin beside them between its calls.
    threads = 1 if config.learner == "compiled" else int(config.threads)
    devices.configure_torch(torch.device(config.device), threads)


def build_learner(
    network: QNetwork, replay: Replay, config: TrainConfig, hooks: Sequence[Callback] = ()
) -> Learner:
    if hooks:
        return HookedLearner(network, replay, config, hooks)
    if config.learner == "torch":
        return TorchLearner(network, replay, config)
    if config.learner == "triton":
        from dqn.accel.triton.learner import TritonLearner  # only a CUDA build of torch has Triton

        return TritonLearner(network, replay, config)
    from dqn.accel.compiled.learner import CompiledLearner  # Numba takes a second to import

    return CompiledLearner(network, replay, config)
