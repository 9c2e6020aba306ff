"""From settings to a training loop that is ready to step."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Literal

import torch

from dqn.algorithm.agent import Agent
from dqn.algorithm.extensions.offline_loop import NoEnvironments, OfflineLoop
from dqn.algorithm.extensions.rollout_loop import RolloutLoop
from dqn.algorithm.loop import TrainingLoop
from dqn.callbacks.callback import Callback
from dqn.config.settings import TrainConfig, shares_in_steps
from dqn.config.validation import override
from dqn.environments.spec import probe
from dqn.environments.vector.interface import Environments
from dqn.environments.vector.make import auto_workers, make_environments
from dqn.networks.q_network import QNetwork
from dqn.policies.warm_start import load_trained_weights
from dqn.replay.buffer import Replay
from dqn.replay.layout import replay_layout, steps_ahead
from dqn.system import devices
from dqn.system.garbage import collector_paused
from dqn.training import initial_network, offline, paths, placement

_SOURCES_TRUNCATIONS = 256  # room for the episodes that a source's own resumes may have cut short


def resolve(config: TrainConfig, callbacks: Collection[Callback] = ()) -> TrainConfig:
    """Fills in each `auto` and percentage, so that the settings alone describe the run."""
    device = devices.pick_device(config.device, trains=True)
    config = replace(config, device=str(device))
    if config.env.num_envs == "auto":
        config = replace(config, env=replace(config.env, num_envs=devices.auto_num_envs(device)))
    if config.precision in ("auto", "fastest"):
        config = replace(config, precision=_precision(config, device))
    config = replace(config, learner=paths.resolve_learner(config, callbacks))
    if config.threads == "auto":
        config = replace(config, threads=devices.auto_threads())
    if config.env.workers == "auto":
        num_envs = int(config.env.num_envs)
        workers = 0 if config.offline.source else auto_workers(config.setup, num_envs)
        config = replace(config, env=replace(config.env, workers=workers))
    return override(config, shares_in_steps(config))


def _precision(config: TrainConfig, device: torch.device) -> Literal["float32", "bfloat16"]:
    """No layer, callback or learner has a say, or an ablation would change two things at once."""
    is_wanted = config.precision == "fastest" or device.type == "cuda"
    # Q-values need float32, and a user's own network would give them in bfloat16.
    can_use = devices.has_native_bfloat16(device) and not config.network.is_wholly_custom
    return "bfloat16" if is_wanted and can_use else "float32"


@collector_paused()
def build_loop(
    config: TrainConfig,
    envs: Environments | None = None,
    launches_before: int = 0,
    callbacks: Collection[Callback] = (),
    source_state: Mapping[str, Any] | None = None,
) -> TrainingLoop:
    """Takes resolved settings. `envs` stands in for the game that they name.

    After earlier launches, the loop is left for `loop_state.restore` to fill. A new offline run
    takes its data from `source_state`.
    """
    device = torch.device(config.device)
    configure_process(config, callbacks)
    spaces = envs.spaces if envs else probe(config.setup)
    network = initial_network.build_network(config, spaces)
    placement.check_batch_fits(config, spaces)
    is_new, trained_on = launches_before == 0, None
    if is_new and config.init_from:
        trained_on = load_trained_weights(network, config.init_from, config, spaces)
    ahead = steps_ahead(config, [each.sequence_steps for each in callbacks])
    truncations = _SOURCES_TRUNCATIONS if config.offline.source else launches_before
    layout = replace(replay_layout(config, spaces), max_truncations=truncations, n_step=ahead)
    replay = placement.allocate_replay(layout, config, spaces)
    replay.set_horizon(config.agent.n_step, config.agent.discount)
    if source := config.offline.source:
        envs = NoEnvironments(spaces, layout.num_envs)
        if source_state:
            offline.load_source(replay, source, source_state)
    envs = envs or make_environments(
        config.setup,
        layout.num_envs,
        device,
        workers=config.env.workers,
        terminal_on_life_loss=config.env.terminal_on_life_loss,
    )
    # The background of another game would swamp this one's frames.
    if is_new and network.standardizes and trained_on != config.game:
        initial_network.calibrate(network, config, envs, replay)
    kind = OfflineLoop if source else RolloutLoop if config.agent.rollout_steps else TrainingLoop
    loop = kind(config, envs, replay, build_agent(network, replay, config, callbacks))
    if is_new:
        loop.start()
    return loop


def configure_process(config: TrainConfig, callbacks: Collection[Callback] = ()) -> None:
    # The kernels have threads of their own, and torch's would spin beside them between its calls.
    is_fused = paths.choose_path(config, callbacks).name == "fused"
    devices.configure_torch(torch.device(config.device), 1 if is_fused else int(config.threads))


def build_agent(
    network: QNetwork, replay: Replay, config: TrainConfig, callbacks: Collection[Callback] = ()
) -> Agent:
    backend = paths.backend_for(paths.choose_path(config, callbacks))
    initial_network.seed_own_layers(config)  # for any weights of a custom loss
    return Agent(network, replay, config, backend, list(callbacks))
