"""From settings to a training loop that is ready to turn."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import torch

from dqn.accel.compiled.support import choose_learner, obstacle
from dqn.accel.torch_learner import HookedLearner, TorchLearner
from dqn.algorithm.callbacks import Callback, works_inside_updates
from dqn.algorithm.learner import Learner
from dqn.algorithm.loop import TrainingLoop
from dqn.config.settings import SHARES_OF_STEPS, TrainConfig
from dqn.config.validation import dotted, override
from dqn.environments.spec import MIN_CONVOLVED_SIDE, Spaces, can_convolve, probe
from dqn.environments.vector.interface import Environments
from dqn.environments.vector.make import auto_workers, make_environments
from dqn.errors import UserError
from dqn.networks import custom
from dqn.networks.heads import Prediction, make_readout, outputs_per_action
from dqn.networks.q_network import QNetwork, initialize
from dqn.policies.policy import Policy
from dqn.policies.warm_start import fitting_policy
from dqn.replay.buffer import Replay
from dqn.replay.layout import replay_layout
from dqn.system import devices
from dqn.system.seeding import Stream, draw_seed, generator
from dqn.training import placement

_CALIBRATION_TURNS = 100
_CALIBRATION_ENVS = 16


def resolve(config: TrainConfig, callbacks: Collection[Callback] = ()) -> TrainConfig:
    """Fills in each `auto` and percentage, so that the settings alone describe the run."""
    device = devices.pick_device(config.device, trains=True)
    config = replace(config, device=str(device))
    config = replace(
        config, learner=choose_learner(config.learner, why_not_compiled(config, callbacks))
    )
    if config.precision == "auto":
        # Q-values need float32, and a user's own network would give them in bfloat16.
        can_use = config.learner == "torch" and not config.network.is_wholly_custom
        pays = can_use and devices.has_native_bfloat16(device)
        config = replace(config, precision="bfloat16" if pays else "float32")
    if config.threads == "auto":
        config = replace(config, threads=devices.auto_threads())
    if config.env.num_envs == "auto":
        config = replace(config, env=replace(config.env, num_envs=devices.auto_num_envs(device)))
    if config.env.workers == "auto":
        workers = auto_workers(config.setup, int(config.env.num_envs))
        config = replace(config, env=replace(config.env, workers=workers))
    values = dotted(config)
    shares = {key: values[key] for key in SHARES_OF_STEPS if isinstance(values[key], str)}
    steps = {key: round(config.steps * float(share[:-1]) / 100) for key, share in shares.items()}
    return override(config, steps)


def why_not_compiled(config: TrainConfig, callbacks: Collection[Callback] = ()) -> str | None:
    for callback in filter(works_inside_updates, callbacks):
        return f"does not support hooks inside an update, as {type(callback).__name__} has"
    device, spaces = torch.device(config.device), probe(config.setup)
    return obstacle(config.network, config.preprocess, spaces, device, config.precision)


def build_loop(
    config: TrainConfig,
    envs: Environments | None = None,
    sittings_before: int = 0,
    callbacks: Collection[Callback] = (),
) -> TrainingLoop:
    """Takes resolved settings. `envs` stands in for the game that they name.

    After earlier sittings, the loop is left for `load_state_dict` to fill.
    """
    device = torch.device(config.device)
    configure_process(config)
    spaces = envs.spaces if envs else probe(config.setup)
    network = _build_network(config, spaces)
    placement.check_batch_fits(config, spaces)
    is_new = sittings_before == 0
    trained = None
    if is_new and config.init_from:
        trained = fitting_policy(config.init_from, config, spaces, network)
        network.load_state_dict(trained.network.state_dict())
    hooks = list(filter(works_inside_updates, callbacks))
    steps_ahead = max([config.agent.n_step, *(each.sequence_steps for each in hooks)])
    layout = replace(replay_layout(config, spaces), max_cuts=sittings_before, n_step=steps_ahead)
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
        _initialize(network, config, envs, trained)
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
    from dqn.accel.compiled.learner import CompiledLearner  # Numba takes a second to import

    return CompiledLearner(network, replay, config)


def _build_network(config: TrainConfig, spaces: Spaces) -> QNetwork:
    if config.agent.custom_loss:
        _try_custom_loss(config, spaces)
    if config.network.custom:
        return _build_custom_network(config, spaces)
    if (
        not config.preprocess.flatten
        and config.network.trunk != "grid"
        and not can_convolve(spaces.picture_shape)
    ):
        key = "stride" if config.preprocess.resize == "stride" else "size"
        raise UserError(
            f"The pictures would have shape {list(spaces.picture_shape)}, and the convolutions "
            f"need {MIN_CONVOLVED_SIDE} pixels each way. Change preprocess.{key}, or use "
            "preprocess.flatten=true for a network without them."
        )
    placement.check_network_fits(config, spaces)
    return QNetwork(config.network, config.preprocess, spaces)


def _build_custom_network(config: TrainConfig, spaces: Spaces) -> QNetwork:
    torch.manual_seed(draw_seed(generator(config.seed, Stream.WEIGHTS)))
    network = QNetwork(config.network, config.preprocess, spaces)
    shape = (2, config.preprocess.stack, *spaces.picture_shape)
    with torch.no_grad():  # a mistake shows now, and not after the warm-up
        network.eval()(torch.zeros(shape, dtype=getattr(torch, spaces.dtype)))
    return network.train()


def _try_custom_loss(config: TrainConfig, spaces: Spaces) -> None:
    network, each = config.network, outputs_per_action(config.network)
    assert config.agent.custom_loss
    if network.head == "iqn":
        quantiles = torch.zeros(2, spaces.num_actions, network.iqn_samples, requires_grad=True)
        prediction = Prediction(quantiles.mean(2), quantiles, torch.full_like(quantiles[:, 0], 0.5))
    else:
        outputs = torch.zeros(2, spaces.num_actions * each, requires_grad=True)
        prediction = make_readout(network)(outputs)
    targets = torch.ones_like(prediction.outputs[:, 0])
    loss = custom.Loss(config.agent.custom_loss, network.head)
    loss(prediction, torch.zeros(2, dtype=torch.int64), targets)


def fresh_network(config: TrainConfig, spaces: Spaces) -> QNetwork:
    """With first weights that follow from torch's generator."""
    network = QNetwork(config.network, config.preprocess, spaces)
    _draw_weights(network, config, int(torch.randint(2**31, ())))
    return network


def _draw_weights(network: QNetwork, config: TrainConfig, seed: int) -> None:
    """A user's own layers have theirs already."""
    if not config.network.is_wholly_custom:
        initialize(
            network.get_submodule("head" if config.network.custom else ""),
            config.network.init,
            seed,
        )


def _initialize(
    network: QNetwork, config: TrainConfig, envs: Environments, trained: Policy | None
) -> None:
    if trained is None:
        _draw_weights(network, config, draw_seed(generator(config.seed, Stream.WEIGHTS)))
    standardizes = config.network.standardize_pixels and not config.network.custom
    # Another game's background would swamp this one's pictures.
    if standardizes and (trained is None or trained.info.game != config.game):
        network.calibrate(_sample_pictures(envs, generator(config.seed, Stream.CALIBRATION)))


def _sample_pictures(envs: Environments, rng: np.random.Generator) -> torch.Tensor:
    """uint8 [N, *picture_shape], from random play that is neither counted nor learned from."""
    envs.reset({env: draw_seed(rng) for env in range(envs.num_envs)})
    pictures = []
    for _ in range(_CALIBRATION_TURNS):
        envs.send(rng.integers(envs.spaces.num_actions, size=envs.num_envs))
        pictures.append(envs.recv().pictures[:_CALIBRATION_ENVS])
    return torch.from_numpy(np.concatenate(pictures))
