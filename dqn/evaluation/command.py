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
from dqn.environments.factory import own_step_limit
from dqn.errors import UserError
from dqn.evaluation import printing, rollouts
from dqn.evaluation.video import video
from dqn.policies.policy import Policy, open_policy
from dqn.storage.atomic import prepare_output, write_json
from dqn.storage.finding import find_policies
from dqn.storage.run_dir import SUMMARY
from dqn.system import devices
from dqn.system.seeding import Stream

FORMAT_VERSION = 1
_LINE_EVERY_SECONDS = 30.0  # of progress, where there is no terminal for a bar


def score_checkpoint(config: EvaluateConfig) -> None:
    _check_outputs(config)
    found = find_policies(config.checkpoint, config.which)
    paths = found.files
    for note in found.notes:
        print(f"Note: {note}")
    device = devices.pick_device(config.device)
    devices.configure_torch(device, devices.auto_threads())
    devices.keep_freed_memory()
    # The kind of result follows what was asked for, not how many policies there happened to be.
    is_named = not config.checkpoint.is_dir() or config.checkpoint == paths[0].parent
    if len(paths) == 1 and (is_named or config.window):
        _score_one(paths[0], config, device)
    elif len(paths) > 1 and (config.video or config.window):
        shown = "window=true" if config.window else f"video={config.video}"
        raise UserError(
            f"{shown} takes one policy, and checkpoint={config.checkpoint} holds "
            f"{len(paths)}. Name one, such as {paths[0]}."
        )
    else:
        _score_many(paths, config, device)


def _score_one(path: Path, config: EvaluateConfig, device: torch.device) -> None:
    policy = _load(path, config, device, is_alone=True)
    _prepare_outputs(config)
    name = path if config.checkpoint.exists() else config.checkpoint
    print(printing.introduction(name, policy.info, config.protocol), flush=True)
    if config.window:
        from dqn.evaluation.video.window import watch  # pygame is needed nowhere else

        # One environment at true speed needs no kernels, and so waits for none to be compiled.
        watch(policy, config.seed, config.episodes, config.show_agent)
        if not config.out and not config.video:
            return
    policy = rollouts.on_learner(policy, config.learner)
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
            policy = rollouts.on_learner(_load(path, config, device), config.learner)
            results.append(_score(path, policy, config))
        except UserError as error:
            print(f"Skipped: {error}", flush=True)
            failures.append({"checkpoint": str(path), "error": str(error)})
            continue
        _film(policy, config)
    if results:
        print(f"\n{printing.table(results, config.checkpoint)}")
    _write(config.out, {"results": results, "failures": failures})
    if failures:
        raise UserError(f"{len(failures)} of {len(paths)} policies were skipped, as said above.")


def _load(
    path: Path, config: EvaluateConfig, device: torch.device, is_alone: bool = False
) -> Policy:
    policy = open_policy(path, device, config.network)
    game, named = policy.info.game, [games.identify(name) for name in config.game]
    policy.check_game(game if game in named else named[0] if named and is_alone else None)
    changes = _protocol_changes(config)
    for key in ("sticky", "noop_max"):
        if changes.get(key) and not games.is_atari(game):
            problem = (
                f"env.{key}={changes.pop(key)} (protocol={config.protocol}): {game} is not an "
                "Atari game, so this cannot apply."
            )
            if is_alone:
                raise UserError(f"{problem} Leave it out.")
            print(f"Note: {problem} It is played without.")
    protocol = override(policy.info.protocol, changes)
    if limit := own_step_limit(game):
        protocol = replace(protocol, max_episode_frames=min(protocol.max_episode_frames, limit))
    policy.info = replace(policy.info, protocol=protocol)
    return policy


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
    if config.show_agent and not (config.video or config.window):
        raise UserError("show_agent=true needs something to show: video=play.mp4 or window=true.")


def _prepare_outputs(config: EvaluateConfig) -> None:
    """Fails now, not after the games have been played."""
    for key, path in (("out", config.out), ("video", config.video)):
        if path:
            prepare_output(path, key)
