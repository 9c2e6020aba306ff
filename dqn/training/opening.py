"""What a run says as it starts."""

from tqdm import tqdm

from dqn.algorithm.loop import TrainingLoop
from dqn.config import games
from dqn.config.settings import TrainConfig
from dqn.environments.spec import Spaces, gives_screens
from dqn.replay.frames import DenseFrames
from dqn.replay.layout import likely_share
from dqn.system.cgroups import free_memory_bytes
from dqn.system.job_resources import current_resources
from dqn.training.paths import Path


def opening_lines(loop: TrainingLoop, path: Path) -> str:
    config, replay = loop.config, loop.replay
    size = replay.nbytes
    if not isinstance(replay.frames, DenseFrames):  # it takes its memory as it fills
        size = replay.layout.host_bytes(likely_share(config.game))
    place = "" if replay.device == loop.agent.device else " in host memory"
    cores, store = current_resources().cores, "replay" if config.agent.has_target else "rollout"
    lines = [
        f"Training {games.title(config.game)} with recipe {config.recipe}, seed {config.seed}: "
        f"{config.steps:,} steps in {config.env.num_envs} environments "
        f"(preprocess={config.preprocess.name}, on {loop.envs.description}). "
        f"It learns on {config.device} in {config.precision} with {_path(loop, path)}, "
        f"using {cores} core{'s' * (cores > 1)}. "
        f"Its {store} buffer takes about {tqdm.format_sizeof(size, 'B')}{place}. "
        f"The network sees each {_observations(config, loop.envs.spaces)}. "
        f"Writing to {config.run_dir}"
    ]
    if size - replay.nbytes > (free := free_memory_bytes()):
        lines.append(
            f"Note: only {tqdm.format_sizeof(free, 'B')} are free for replay. If memory runs "
            "short, the run saves and stops, and can go on with a smaller replay.capacity."
        )
    if config.offline.source:
        lives = "at a lost life too" if config.env.terminal_on_life_loss else "only at game over"
        lines.append(
            f"It learns offline, from the {len(replay):,} transitions of {config.offline.source}. "
            f"Their returns stop {lives}, as that run's env.terminal_on_life_loss decided."
        )
    if cause := _why_no_update(config):
        lines.append(f"Note: {cause}, so it will learn nothing. Raise steps, or lower it.")
    is_vector = len(loop.envs.spaces.frame_shape) == 1
    if is_vector and not gives_screens(config.game) and config.recipe != "vector":
        lines.append(f"Note: recipe={config.recipe} is made for Atari. Try recipe=vector.")
    return "\n".join(lines)


def _observations(config: TrainConfig, spaces: Spaces) -> str:
    preprocess, shape = config.preprocess, "x".join(map(str, spaces.frame_shape))
    kind = f"vector of {shape}" if len(spaces.frame_shape) == 1 else f"{shape} frame"
    kind = {"ram": f"{shape} bytes of RAM", "grid": f"{shape} grid"}.get(preprocess.source, kind)
    scaling = "divided by 255" if spaces.dtype == "uint8" else "unscaled"
    if config.network.custom or config.network.standardize_pixels:
        scaling = f"as {spaces.dtype}" if config.network.custom else "standardized"
    return f"{kind}, {scaling}, in a stack of {preprocess.stack}"


def _path(loop: TrainingLoop, path: Path) -> str:
    if loop.agent.backend.is_bypassed():
        return f"{path.description}, though torch computes the trunk while it is hooked or changed"
    if loop.agent.device.type == "cuda" and (names := loop.agent.user.uncaptured):
        why = f"capturable is False in {' and '.join(names)}"
        return f"{path.description} and no CUDA graphs, which is several times slower ({why})"
    return path.description


def _why_no_update(config: TrainConfig) -> str | None:
    agent, num_envs = config.agent, int(config.env.num_envs)
    steps_each = -(-config.steps // num_envs)
    learning_steps = steps_each * num_envs - config.replay.warmup_steps
    if learning_steps <= 0:
        return f"the run ends within replay.warmup_steps={config.replay.warmup_steps}"
    if length := agent.rollout_steps:
        return f"the run ends within agent.rollout_steps={length}" if steps_each < length else None
    if steps_each <= agent.n_step:
        return f"each environment takes {steps_each} steps, too few for agent.n_step={agent.n_step}"
    if learning_steps < agent.update_every_steps:
        return f"the run ends within the first agent.update_every_steps={agent.update_every_steps}"
    return None
