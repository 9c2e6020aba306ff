"""Scores a saved policy, and reports the result on the screen and as JSON."""

from pathlib import Path
from typing import Any

from tqdm import tqdm

from dqn import evaluation, games, hardware
from dqn.config import EvaluateConfig
from dqn.errors import UserError
from dqn.files import prepare_output, write_json
from dqn.policy import Protocol, load_policy
from dqn.schema import to_plain
from dqn.seeding import Stream
from dqn.training.folder import SUMMARY, find_policy

FORMAT_VERSION = 1


def score_checkpoint(config: EvaluateConfig) -> None:
    device = hardware.pick_device(config.device)
    hardware.configure_torch(device, hardware.auto_threads())
    path = find_policy(config.checkpoint)
    policy = load_policy(path, device)
    policy.check_game(config.game)
    if config.out is not None:
        _prepare_output(config.out)

    info = policy.info
    print(f"Playing {path}: {games.title(info.game)}, trained for {info.steps:,} steps.")
    print(f"Protocol: {_in_words(info.protocol)}.", flush=True)
    num_envs = evaluation.auto_num_envs() if config.env.num_envs == "auto" else config.env.num_envs
    with tqdm(total=config.episodes, unit="game", disable=None, leave=False) as bar:
        episodes = evaluation.play(
            policy,
            config.episodes,
            seed=config.seed,
            stream=Stream.EVALUATION,
            num_envs=num_envs,
            on_turn=bar.update,
        )
    result = evaluation.summarize(episodes)
    print(_result_line(result))

    if config.out is not None:
        source = {"checkpoint": str(path), "game": info.game, "steps": info.steps}
        conditions = {"seed": config.seed, "protocol": to_plain(info.protocol)}
        write_json(config.out, {"format_version": FORMAT_VERSION, **source, **conditions, **result})
        print(f"Wrote {config.out}")


def _prepare_output(out: Path) -> None:
    """Fails now, not after the games have been played."""
    if out.is_dir() or out.suffix in (".safetensors", ".yaml", ".csv") or out.name == SUMMARY:
        raise UserError(
            f"out={out}: this names a folder, or a file such as a run keeps. "
            "Give a name like scores.json."
        )
    prepare_output(out)


def _in_words(protocol: Protocol) -> str:
    return (
        f"epsilon {protocol.epsilon:g}, sticky actions {protocol.sticky:g}, "
        f"noop_max {protocol.noop_max}, games cut at {protocol.max_episode_frames:,} frames"
    )


def _result_line(result: dict[str, Any]) -> str:
    spread = "" if result["std"] is None else f", standard deviation {result['std']:.2f}"
    return (
        f"Mean score {result['mean']:.2f} over {result['episodes']} games{spread}, "
        f"median {result['median']:.10g}, range {result['min']:.7g} to {result['max']:.7g}; "
        f"{result['timed_out']} cut by the cap."
    )
