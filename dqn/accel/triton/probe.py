"""Tries a run's own kernels as it starts, so that none can fail after the warm-up."""

import math
import subprocess
from dataclasses import replace
from importlib.util import find_spec

import torch

from dqn.config.settings import TrainConfig
from dqn.environments.spec import Spaces
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay, Transitions
from dqn.replay.layout import replay_layout
from dqn.system.devices import has_native_bfloat16, switches_restored

_findings: dict[str, str | None] = {}  # by the settings that decide which kernels there are


def why_no_kernel_runs(config: TrainConfig, spaces: Spaces) -> str | None:
    """Worded to follow the learner's name."""
    if torch.version.hip or not has_native_bfloat16(torch.device(config.device)):
        return "needs an NVIDIA GPU with bfloat16: Ampere or newer"
    if not find_spec("triton"):
        return "needs Triton, which comes with torch's CUDA build on Linux"
    sizes = (config.env.num_envs, config.agent.batch_size, config.agent.update_every_steps)
    key = repr(
        (config.device, config.network, config.preprocess, config.optimizer.name, spaces, sizes)
    )
    if key not in _findings and config.learner != "torch":  # which need not wait for a compiler
        try:
            with switches_restored():
                _act_and_learn(config, spaces)
            _findings[key] = None
        except Exception as error:  # Triton raises whatever its compilers do
            _findings[key] = _cause(error)
    return _findings.get(key)


def _act_and_learn(config: TrainConfig, spaces: Spaces) -> None:
    """With a learner that is then thrown away. What it compiles, the real one finds ready."""
    from dqn.accel.triton.cache import use_safe_cache
    from dqn.accel.triton.learner import TritonLearner

    use_safe_cache()
    device, agent, num_envs = torch.device(config.device), config.agent, int(config.env.num_envs)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    # The user's own loss launches none of our kernels, and its mistakes are not theirs.
    config = replace(config, agent=replace(agent, custom_loss=None))
    replay = Replay(replace(replay_layout(config, spaces), capacity=1), agent.discount, device)
    learner = TritonLearner(QNetwork(config.network, config.preprocess, spaces), replay, config)

    def observations(count: int) -> torch.Tensor:
        shape = (count, config.preprocess.stack, *spaces.frame_shape)
        return torch.zeros(shape, dtype=torch.uint8, device=device)

    learner.greedy_actions(observations(num_envs))
    count = agent.batch_size * math.ceil(num_envs / agent.update_every_steps)
    stacks, zeros = observations(count), torch.zeros(count, device=device)
    sums, _ = learner.learn(zeros, *Transitions(stacks, zeros.long(), zeros, zeros, stacks))
    sums.tolist()  # waits for the GPU, which only then reports a kernel that failed


def _cause(error: Exception) -> str:
    # A compiler's error quotes the source, and ends with what is wrong.
    said = str(error).strip().splitlines() or [""]
    line = said[0] if isinstance(error, RuntimeError) else said[-1]
    if isinstance(error, subprocess.CalledProcessError) or "C compiler" in line:
        return f"needs a C compiler and Python's headers: {line}"
    return f"could not run its kernels: {type(error).__name__}: {line}"
