"""Tries a run's own kernels as it starts, so that none can fail after the warm-up."""

import math
import subprocess
from dataclasses import replace
from importlib.util import find_spec

import torch

from dqn.algorithm.agent import Agent
from dqn.config.settings import TrainConfig
from dqn.environments.spec import Spaces
from dqn.networks.layers import separate_noise
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay, Transitions
from dqn.replay.layout import replay_layout
from dqn.system.devices import has_native_bfloat16

_findings: dict[str, str | None] = {}  # by the settings that decide which kernels there are


def why_no_kernel_runs(config: TrainConfig, spaces: Spaces) -> str | None:
    """Worded to follow the learner's name."""
    device = torch.device(config.device)
    if torch.version.hip or not has_native_bfloat16(device):
        return "needs an NVIDIA GPU with bfloat16: Ampere or newer"
    if not find_spec("triton"):
        return "needs Triton, which comes with torch's CUDA build on Linux"
    sizes = (config.env.num_envs, config.agent.batch_size, _updates_at_once(config))
    key = repr((device, config.network, config.preprocess, config.optimizer.name, spaces, sizes))
    if key not in _findings and config.learner != "torch":  # which need not wait for a compiler
        gpus = [device.index or 0] if device.type == "cuda" else []
        try:
            with torch.random.fork_rng(gpus), torch.cuda.device(gpus[0] if gpus else -1):
                _act_and_learn(config, spaces)
            _findings[key] = None
        except Exception as error:  # Triton raises whatever its compilers do
            _findings[key] = _cause(error)
    return _findings.get(key)


def _updates_at_once(config: TrainConfig) -> int:
    """Those whose targets come from one pass."""
    agent = config.agent
    per_vector_step = math.ceil(int(config.env.num_envs) / agent.update_every_steps)
    return 1 if agent.rollout_steps else per_vector_step


def _act_and_learn(config: TrainConfig, spaces: Spaces) -> None:
    """With no graphs, and an agent that is thrown away. The real one finds its kernels compiled."""
    from dqn.accel.triton.backend import TritonBackend
    from dqn.accel.triton.cache import use_safe_cache

    use_safe_cache()
    device, num_envs = torch.device(config.device), int(config.env.num_envs)
    # The user's own loss launches none of our kernels, and its mistakes are not theirs.
    config = replace(config, agent=replace(config.agent, custom_loss=None))
    layout = replace(replay_layout(config, spaces), capacity=1)
    network = QNetwork(config.network, config.preprocess, spaces)
    agent = Agent(network, Replay(layout, config.agent.discount, device), config, TritonBackend)

    def observations(count: int) -> torch.Tensor:
        shape = (count, config.preprocess.stack, *spaces.frame_shape)
        return torch.zeros(shape, dtype=torch.uint8, device=device)

    with torch.no_grad(), separate_noise(agent.online, num_envs):
        agent.backend.predict(agent.online, observations(num_envs))
    count = config.agent.batch_size * _updates_at_once(config)
    stacks, zeros = observations(count), torch.zeros(count, device=device)
    sums, _ = agent.update(Transitions(stacks, zeros.long(), zeros, zeros, stacks), zeros)
    sums.tolist()  # waits for the GPU, which only then reports a kernel that failed


def _cause(error: Exception) -> str:
    # A compiler's error quotes the source, and ends with what is wrong.
    said = str(error).strip().splitlines() or [""]
    line = said[0] if isinstance(error, RuntimeError) else said[-1]
    if isinstance(error, subprocess.CalledProcessError) or "C compiler" in line:
        return f"needs a C compiler and Python's headers: {line}"
    return f"could not run its kernels: {type(error).__name__}: {line}"
