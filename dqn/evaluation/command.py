"""`dqn.evaluate`'s work: finds the policies, plays them under a protocol, and writes the result."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from dqn.config import games
from dqn.config.settings import EvaluateConfig
from dqn.errors import UserError
from dqn.evaluation import printing, rollouts
from dqn.evaluation.scoring import score, set_protocol
from dqn.evaluation.video import video
from dqn.policies.policy import Policy, open_policy
from dqn.storage.atomic import prepare_output, write_json
from dqn.storage.finding import find_policies
from dqn.storage.run_dir import SUMMARY
from dqn.system import devices

FORMAT_VERSION = 1
_VIDEOS = Path("runs/videos")  # for `window=true` with no display


def score_checkpoint(config: EvaluateConfig) -> None:
    _check_outputs(config)
    paths = find_policies(config.checkpoint, config.which)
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
    if config.window:
        config = _recording_if_no_display(config, policy)
    _prepare_outputs(config)
    name = path if config.checkpoint.exists() else config.checkpoint
    print(printing.introduction(name, policy.info, config.protocol), flush=True)
    if config.window:
        from dqn.evaluation.video.window import watch

        # One environment at true speed needs no kernels, and so waits for none to be compiled.
        watch(policy, config.seed, config.episodes, config.show_agent)
        if not config.out and not config.video:
            return
    policy = rollouts.on_learner(policy, config.learner)
    result = {"checkpoint": str(path), **score(policy, config)}
    print(printing.scores(result))
    _write(config.out, result)
    _record(policy, config)


def _recording_if_no_display(config: EvaluateConfig, policy: Policy) -> EvaluateConfig:
    from dqn.evaluation.video.window import has_display  # pygame is needed nowhere else

    if has_display():
        return config
    name = re.sub(r"[^\w.-]", "_", policy.info.game)
    out = config.video or (_VIDEOS / f"{name}.mp4").absolute()
    print(f"Note: there is no display here, so the agent is scored, and recorded in {out}")
    return replace(config, window=False, video=out)


def _score_many(paths: list[Path], config: EvaluateConfig, device: torch.device) -> None:
    _prepare_outputs(config)
    results, failures = [], []
    for number, path in enumerate(paths, start=1):
        print(f"Playing {number} of {len(paths)}: {path}", flush=True)
        try:
            policy = rollouts.on_learner(_load(path, config, device), config.learner)
            results.append({"checkpoint": str(path), **score(policy, config)})
        except UserError as error:
            print(f"Skipped: {error}", flush=True)
            failures.append({"checkpoint": str(path), "error": str(error)})
            continue
        _record(policy, config)
    if results:
        print(f"\n{printing.table(results, config.checkpoint)}")
    _write(config.out, {"results": results, "failures": failures})
    if failures:
        raise UserError(
            f"{len(failures)} of {len(paths)} policies were skipped. The reasons are above."
        )


def _load(
    path: Path, config: EvaluateConfig, device: torch.device, is_alone: bool = False
) -> Policy:
    policy = open_policy(path, device, config.network)
    policy.named_wrappers = config.wrappers
    game, named = policy.info.game, [games.identify(name) for name in config.game]
    policy.check_game(game if game in named else named[0] if named and is_alone else None)
    set_protocol(policy, config, is_alone)
    return policy


def _record(policy: Policy, config: EvaluateConfig) -> None:
    if config.video:
        points, seconds = video.record(policy, config.seed, config.video, config.show_agent)
        length = tqdm.format_interval(seconds)
        print(f"Wrote {config.video}: the first episode, which scores {points:.7g} in {length}.")


def _write(out: Path | None, content: dict[str, Any]) -> None:
    if out:
        write_json(out, {"format_version": FORMAT_VERSION, **content})
        print(f"Wrote {out}", flush=True)


def _check_outputs(config: EvaluateConfig) -> None:
    out = config.out
    if out and (out.is_dir() or out.suffix.lower() != ".json" or out.name == SUMMARY):
        raise UserError(
            f"out={out}: give a .json file, such as scores.json. Runs use the name {SUMMARY}."
        )
    if config.video and config.video.suffix.lower() not in video.FORMATS:
        raise UserError(f"video={config.video}: give a name ending in .mp4 or .gif.")
    if config.show_agent and not (config.video or config.window):
        raise UserError("show_agent=true works only together with video=play.mp4 or window=true.")


def _prepare_outputs(config: EvaluateConfig) -> None:
    """Fails now, not after the episodes have been played."""
    for key, path in (("out", config.out), ("video", config.video)):
        if path:
            prepare_output(path, key)
