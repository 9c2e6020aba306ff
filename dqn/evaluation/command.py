"""`dqn.evaluate`'s work: finds the policies, plays them under a protocol, and writes the result."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from dqn import baselines
from dqn.config import games
from dqn.config.settings import EvaluateConfig
from dqn.config.validation import override, to_plain
from dqn.errors import UserError
from dqn.evaluation import printing, rollouts
from dqn.evaluation.video import video
from dqn.policies.policy import Policy, load_policy
from dqn.storage.atomic import prepare_output, write_json
from dqn.storage.policy_paths import SUMMARY, find_policies
from dqn.system import devices
from dqn.system.seeding import Stream

FORMAT_VERSION = 1
_LINE_EVERY_SECONDS = 30.0  # of progress, where there is no terminal for a bar


def score_checkpoint(config: EvaluateConfig) -> None:
    _check_outputs(config)
    paths = find_policies(config.checkpoint, config.which)
    device = devices.pick_device(config.device)
    devices.configure_torch(device, devices.auto_threads())
    devices.keep_freed_memory()
    # The kind of result follows what was asked for, not how many policies there happened to be.
    if config.checkpoint in (paths[0], paths[0].parent) and len(paths) == 1:
        _score_one(paths[0], config, device)
    elif config.video and len(paths) > 1:
        raise UserError(
            f"video={config.video} takes one policy, and checkpoint={config.checkpoint} holds "
            f"{len(paths)}. Name one, such as {paths[0]}."
        )
    else:
        _score_many(paths, config, device)


def _score_one(path: Path, config: EvaluateConfig, device: torch.device) -> None:
    policy = _load(path, config, device)
    _prepare_outputs(config)
    print(printing.introduction(path, policy.info, config.protocol), flush=True)
    result = _score(path, policy, config)
    print(printing.scores(result))
    _write(config.out, result)
    _film(policy, config)


def _score_many(paths: list[Path], config: EvaluateConfig, device: torch.device) -> None:
    _prepare_outputs(config)
    results, failures = [], []
    for number, path in enumerate(paths, start=1):
        print(f"Playing {number} of {len(paths)}: {path}", flush=True)
        try:
            policy = _load(path, config, device)
        except UserError as error:
            print(f"Skipped: {error}", flush=True)
            failures.append({"checkpoint": str(path), "error": str(error)})
            continue
        results.append(_score(path, policy, config))
        _film(policy, config)
    if results:
        print(f"\n{printing.table(results, config.checkpoint)}")
    _write(config.out, {"results": results, "failures": failures})
    if failures:
        raise UserError(f"{len(failures)} of {len(paths)} policies were skipped, as said above.")


def _load(path: Path, config: EvaluateConfig, device: torch.device) -> Policy:
    policy = load_policy(path, device, network=config.network)
    changes = _protocol_changes(config)
    for key in ("sticky", "noop_max"):
        if changes.get(key) and not games.is_atari(policy.info.game):
            raise UserError(
                f"env.{key}={changes[key]} (protocol={config.protocol}): {policy.info.game} is "
                "not an Atari game, so this cannot apply. Leave it out."
            )
    policy.info = replace(policy.info, protocol=override(policy.info.protocol, changes))
    policy.check_game(config.game)
    return rollouts.on_learner(policy, config.learner)


def _protocol_changes(config: EvaluateConfig) -> dict[str, Any]:
    parts = {**vars(config.env), "epsilon": config.epsilon, "num_envs": None}
    return {key: value for key, value in parts.items() if value is not None}


def _score(path: Path, policy: Policy, config: EvaluateConfig) -> dict[str, Any]:
    num_envs = rollouts.auto_num_envs() if config.env.num_envs == "auto" else config.env.num_envs
    with tqdm(total=config.episodes, unit="game", leave=False, miniters=0, disable=None) as bar:
        episodes = rollouts.play(
            policy,
            config.episodes,
            seed=config.seed,
            stream=Stream.EVALUATION,
            num_envs=num_envs,
            on_turn=_counter(bar),
        )
    info, statistics = policy.info, rollouts.summarize(episodes)
    return {
        "checkpoint": str(path),
        "game": info.game,
        "steps": info.steps,
        "seed": config.seed,
        "protocol_name": config.protocol,
        "protocol": to_plain(info.protocol),
        **statistics,
        "episode_steps": [episode.steps for episode in episodes],
        "baseline": config.human,
        "human_normalized": baselines.human_normalized(info.game, statistics["mean"], config.human),
    }


def _counter(bar: "tqdm[Any]") -> Callable[[int], None]:
    """Moves the bar in a terminal. Elsewhere, it prints a line now and then."""
    games_played, shown_at = 0, time.monotonic()

    def count(ended: int) -> None:
        nonlocal games_played, shown_at
        games_played += ended
        bar.update(ended)
        if bar.disable and time.monotonic() - shown_at > _LINE_EVERY_SECONDS:
            print(f"{games_played} of {bar.total} games played", flush=True)
            shown_at = time.monotonic()

    return count


def _film(policy: Policy, config: EvaluateConfig) -> None:
    if config.video:
        score, seconds = video.record(policy, config.seed, config.video, config.show_agent)
        length = tqdm.format_interval(seconds)
        print(f"Wrote {config.video}: the first game, which scores {score:.7g} in {length}.")


def _write(out: Path | None, content: dict[str, Any]) -> None:
    if out:
        write_json(out, {"format_version": FORMAT_VERSION, **content})
        print(f"Wrote {out}", flush=True)


def _check_outputs(config: EvaluateConfig) -> None:
    out = config.out
    if out and (out.is_dir() or out.suffix.lower() != ".json" or out.name == SUMMARY):
        raise UserError(f"out={out}: give a .json file that no run keeps, such as scores.json.")
    if config.video and config.video.suffix.lower() not in video.FORMATS:
        raise UserError(f"video={config.video}: give a name ending in .mp4 or .gif.")
    if config.show_agent and not config.video:
        raise UserError("show_agent=true adds to a video. Name one too, as in video=play.mp4.")


def _prepare_outputs(config: EvaluateConfig) -> None:
    """Fails now, not after the games have been played."""
    for key, path in (("out", config.out), ("video", config.video)):
        if path:
            prepare_output(path, key)
