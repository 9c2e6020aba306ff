"""One episode, played as evaluation plays it, with every frame of the colour screen."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import gymnasium
import numpy as np

from dqn.config import games
from dqn.config.settings import GameSetup
from dqn.environments import factory
from dqn.environments.generators import callers_generators_kept, spare_generators
from dqn.environments.seeded import SeededEnv
from dqn.environments.vector.make import make_environments, runs_natively
from dqn.errors import UserError
from dqn.evaluation.rollouts import Player
from dqn.evaluation.video.renderings import as_screen
from dqn.policies.policy import Policy
from dqn.preprocessing import presets
from dqn.system.arrays import Array
from dqn.system.devices import single_threaded


@dataclass(frozen=True)
class StepRecord:
    """One step: what the agent saw and chose, and what followed."""

    stack: Array  # [stack, *frame_shape]
    q_values: Array  # [actions]
    action: int
    screens: list[Array]  # uint8 [H, W, 3] for each frame
    score: float  # so far


class Recorder:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._setup = policy, policy.info.setup
        self._is_atari = games.is_atari(self._setup.game)
        self._screen_size: tuple[int, ...] | None = None
        with spare_generators(), factory.frame_env(self._setup) as env:
            metadata = env.metadata
            meanings = list(map(str, getattr(env.unwrapped, "get_action_meanings", list)()))
        if "rgb_array" not in metadata.get("render_modes", ()):
            raise UserError(f"{self._setup.game} has no rgb_array rendering to make a video of.")
        self.frames_per_second: float = 60 if self._is_atari else metadata.get("render_fps") or 30
        numbered = [f"action {index}" for index in range(policy.info.spaces.num_actions)]
        # A user's wrapper may have changed the actions.
        self.action_names = meanings if len(meanings) == len(numbered) else numbered

    def records(self, player: Player) -> Iterator[StepRecord]:
        return (self._with_shadow if runs_natively(self._setup) else self._on_wrappers)(player)

    def _with_shadow(self, player: Player) -> Iterator[StepRecord]:
        """ale-py's vector environment cannot render, and the wrappers draw other random numbers.

        So a shadow environment with the same seed repeats the actions, frame by frame, in colour.
        """
        setup, device = self._setup, self._policy.device
        whole_screens = presets.load("standard", frame_skip=1, color="rgb", resize="none")
        endless = replace(setup.env, max_episode_frames=factory.time_limit_frames(setup) + 1)
        shadow = make_environments(GameSetup(setup.game, whole_screens, endless), 1, device)
        with closing(shadow), closing(make_environments(setup, 1, device)) as envs:
            shadow.reset({0: player.episode_seed})
            frames, score, is_over = envs.reset({0: player.episode_seed}), 0.0, False
            while not is_over:
                stack, q_values, action = self._choose(player, frames[0])
                envs.send(actions := np.array([action]))
                screens = []
                for _ in range(setup.preprocess.skip_range[0]):
                    shadow.send(actions)
                    shadowed = shadow.recv()
                    score += float(shadowed.rewards[0])
                    if shadowed.episodes:  # its frame is already the next episode's
                        break
                    screens.append(shadowed.frames[0])
                result = envs.recv()
                frames, is_over = result.frames, bool(result.episodes)
                yield StepRecord(stack, q_values, action, screens, score)

    def _on_wrappers(self, player: Player) -> Iterator[StepRecord]:
        """Atari reports each skipped frame in `info`. Any other environment has to be rendered."""
        setup, seed = self._setup, player.episode_seed
        if self._is_atari:
            setup = replace(setup, preprocess=replace(setup.preprocess, info_frames="all"))
        with callers_generators_kept():
            env = SeededEnv(setup, seed, None if self._is_atari else "rgb_array")
            frame, terminated, truncated = env.reset(seed), False, False
        with closing(env):
            while not (terminated or truncated):
                stack, q_values, action = self._choose(player, frame)
                with callers_generators_kept():
                    frame, _, terminated, truncated, info = env.step(action)
                if env.begins_stack:
                    player.window.reset()
                screens = (
                    [it["raw"] for it in info["frames"]] if self._is_atari else [self._render(env)]
                )
                yield StepRecord(stack, q_values, action, screens, info["score"])

    def _choose(self, player: Player, frame: Array) -> tuple[Array, Array, int]:
        stack = player.window(self._policy.info.spaces.as_stored(frame))
        with single_threaded():
            [q_values] = self._policy.q_values(stack.reshape(1, *self._policy.observation_shape))
        return stack, q_values, player.choose(q_values)

    def _render(self, env: SeededEnv) -> Array:
        try:
            screen = as_screen(env.render(), self._screen_size)
        except (gymnasium.error.DependencyNotInstalled, NotImplementedError, UserError) as error:
            cause = str(error) or "it has no render method."
            raise UserError(f"{self._setup.game} cannot be drawn: {cause}") from None
        self._screen_size = screen.shape[:2]
        return screen
