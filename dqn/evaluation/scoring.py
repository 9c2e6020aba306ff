"""One policy's score under a protocol, with all that a result says of it."""

import time
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from dqn import baselines
from dqn.config import games
from dqn.config.settings import EvaluateConfig
from dqn.config.validation import override
from dqn.environments.factory import own_step_limit
from dqn.errors import UserError
from dqn.evaluation import rollouts
from dqn.policies.policy import Policy
from dqn.system.seeding import RngStream

_LINE_EVERY_SECONDS = 30.0  # of progress, where there is no terminal for a bar


def set_protocol(policy: Policy, config: EvaluateConfig, is_alone: bool) -> None:
    """What cannot apply is refused for a policy that `is_alone`, and left out among several."""
    game = policy.info.game
    parts = {**vars(config.env), "epsilon": config.epsilon, "num_envs": None}
    changes = {key: value for key, value in parts.items() if value is not None}
    for key in ("sticky", "noop_max"):
        if changes.get(key) and not games.is_atari(game):
            problem = (
                f"env.{key}={changes.pop(key)} (protocol={config.protocol}): {game} is not an "
                "Atari game, so this cannot apply."
            )
            if is_alone:
                raise UserError(f"{problem} Leave this setting out.")
            print(f"Note: {problem} It is played without that setting.")
    protocol = override(policy.info.protocol, changes)
    if limit := own_step_limit(game):
        protocol = replace(protocol, max_episode_frames=min(protocol.max_episode_frames, limit))
    policy.info = replace(policy.info, protocol=protocol)


def score(policy: Policy, config: EvaluateConfig) -> dict[str, Any]:
    num_envs = rollouts.auto_num_envs() if config.env.num_envs == "auto" else config.env.num_envs
    shown_at = time.monotonic()

    def show_progress(played: int) -> None:
        nonlocal shown_at
        bar.update(played - bar.n)
        if bar.disable and time.monotonic() - shown_at > _LINE_EVERY_SECONDS:
            print(f"{played} of {config.episodes} episodes played", flush=True)
            shown_at = time.monotonic()

    with tqdm(total=config.episodes, unit="episode", leave=False, miniters=0, disable=None) as bar:
        episodes = rollouts.play(
            policy,
            config.episodes,
            seed=config.seed,
            stream=RngStream.EVALUATION,
            num_envs=num_envs,
            on_step=show_progress,
        )
    info, statistics = policy.info, rollouts.summarize(episodes)
    normalized = baselines.human_normalized(info.game, statistics["mean"], config.human)
    is_usual = info.protocol.mode is info.protocol.difficulty is None  # as the humans played it
    return {
        "game": info.game,
        "steps": info.steps,
        "seed": config.seed,
        "protocol_name": config.protocol,
        "protocol": info.protocol.to_plain(),
        **statistics,
        "episode_steps": [episode.steps for episode in episodes],
        "baseline": config.human,
        "human_normalized": normalized if is_usual else None,
    }
