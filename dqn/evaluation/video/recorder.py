"""One episode, played as evaluation plays it, with every frame of the colour screen."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import gymnasium
import numpy as np

from dqn.config.settings import GameSetup
from dqn.environments import factory
from dqn.environments.generators import callers_generators_kept, spare_generators
from dqn.environments.seeded import SeededEnv
from dqn.environments.spec import capabilities
from dqn.environments.vector.make import make_environments, runs_natively
from dqn.errors import UserError
from dqn.evaluation.rollouts import Player
from dqn.evaluation.video.renderings import as_screen
from dqn.policies.policy import Policy
from dqn.preprocessing import presets
from dqn.system.arrays import Array
from dqn.system.devices import single_threaded

ATARI_FRAMES_PER_SECOND = 60


@dataclass(frozen=True)
class StepRecord:
    """One step: what the agent saw and chose, and what followed."""

    stack: Array  # [stack, *frame_shape]
    q_values: Array  # [actions]
    action: int
    screens: list[Array]  # uint8 [H, W, 3] for each frame
    score: float  # so far


@dataclass(frozen=True)
class _Step:
    frame: Array
    screens: list[Array]
    score: float
    new_stack: bool
    is_over: bool


class Recorder(ABC):
    frames_per_second: float = ATARI_FRAMES_PER_SECOND
    action_names: list[str]

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def records(self, player: Player) -> Iterator[StepRecord]:
        policy, frame = self._policy, self._reset(player.episode_seed)
        while True:
            stack = player.window(policy.info.spaces.as_stored(frame))
            with single_threaded():
                [q_values] = policy.q_values(stack.reshape(1, *policy.observation_shape))
            action = player.choose(q_values)
            step = self._step(action)
            yield StepRecord(stack, q_values, action, step.screens, step.score)
            if step.is_over:
                return
            if step.new_stack:
                player.window.reset()
            frame = step.frame

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reset(self, seed: int) -> Array: ...

    @abstractmethod
    def _step(self, action: int) -> _Step: ...


def make_recorder(policy: Policy) -> Recorder:
    return _ShadowRecorder(policy) if runs_natively(policy.info.setup) else _WrapperRecorder(policy)


class _ShadowRecorder(Recorder):
    """ale-py's vector environment cannot render, and the wrappers would draw other random numbers.

    So a shadow environment with the same seed repeats the actions, a frame at a time, in colour.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        setup = policy.info.setup
        whole_screens = presets.load("standard", frame_skip=1, color="rgb", resize="none")
        endless = replace(setup.env, max_episode_frames=factory.time_limit_frames(setup) + 1)
        self._envs = make_environments(setup, 1, policy.device)
        self._shadow = make_environments(
            GameSetup(setup.game, whole_screens, endless), 1, policy.device
        )
        with closing(factory.frame_env(setup)) as env:
            self.action_names = _action_names(env)

    def close(self) -> None:
        self._envs.close()
        self._shadow.close()

    def _reset(self, seed: int) -> Array:
        self._score = 0.0
        self._shadow.reset({0: seed})
        frame: Array = self._envs.reset({0: seed})[0]
        return frame

    def _step(self, action: int) -> _Step:
        actions, screens = np.array([action]), []
        self._envs.send(actions)
        for _ in range(self._policy.info.preprocess.skip_range[0]):
            self._shadow.send(actions)
            shadowed = self._shadow.recv()
            self._score += float(shadowed.rewards[0])
            if shadowed.episodes:  # its frame is already the next episode's
                break
            screens.append(shadowed.frames[0])
        result = self._envs.recv()
        return _Step(result.frames[0], screens, self._score, False, bool(result.episodes))


class _WrapperRecorder(Recorder):
    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        setup = policy.info.setup
        self._can = capabilities(setup.game)
        render_mode = None if self._can.reports_frames else "rgb_array"
        with spare_generators(), factory.frame_env(setup) as env:
            if render_mode and render_mode not in env.metadata.get("render_modes", ()):
                raise UserError(f"{setup.game} has no rgb_array rendering to make a video of.")
            self.action_names = _action_names(env)
            if render_mode:
                self.frames_per_second = env.metadata.get("render_fps") or 30
        if self._can.reports_frames:
            setup = replace(setup, preprocess=replace(setup.preprocess, info_frames="all"))
        self._env = SeededEnv(setup, render_mode)
        self._screen_size: tuple[int, ...] | None = None

    def close(self) -> None:
        self._env.close()

    @callers_generators_kept()
    def _reset(self, seed: int) -> Array:
        frame, info = self._env.reset(seed)
        self._lives = info["lives"] if self._can.has_lives else 0
        return np.asarray(frame)

    @callers_generators_kept()
    def _step(self, action: int) -> _Step:
        frame, _, terminated, truncated, info = self._env.step(action)
        screens = (
            [each["raw"] for each in info["frames"]]
            if self._can.reports_frames
            else [self._render()]
        )
        lives, self._lives = self._lives, info["lives"] if self._can.has_lives else 0
        restarts = self._policy.info.preprocess.lost_life == "restart" and 0 < self._lives < lives
        return _Step(frame, screens, info["score"], restarts, terminated or truncated)

    def _render(self) -> Array:
        try:
            screen = as_screen(self._env.render(), self._screen_size)
        except (gymnasium.error.DependencyNotInstalled, NotImplementedError, UserError) as error:
            cause = str(error) or "it has no render method."
            raise UserError(f"{self._policy.info.game} cannot be drawn: {cause}") from None
        self._screen_size = screen.shape[:2]
        return screen


def _action_names(env: gymnasium.Env[Array, int]) -> list[str]:
    assert isinstance(env.action_space, gymnasium.spaces.Discrete)
    numbered = [f"action {index}" for index in range(env.action_space.n)]
    meanings = list(map(str, getattr(env.unwrapped, "get_action_meanings", list)()))
    return meanings if len(meanings) == len(numbered) else numbered  # a wrapper may have others
