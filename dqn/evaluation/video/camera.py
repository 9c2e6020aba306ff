"""One game, played as evaluation plays it, with every frame of the colour screen."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import gymnasium
import numpy as np

from dqn.arrays import Array
from dqn.config import games
from dqn.config.settings import GameSetup
from dqn.environments import factory
from dqn.environments.vector.make import make_environments, runs_natively
from dqn.errors import UserError
from dqn.evaluation.rollouts import Player
from dqn.policies.policy import Policy
from dqn.preprocessing import presets
from dqn.system.devices import single_threaded

ATARI_FRAMES_PER_SECOND = 60


@dataclass(frozen=True)
class Shot:
    """One step: what the agent saw and chose, and what followed."""

    stack: Array  # [stack, *picture_shape]
    q_values: Array  # [actions]
    action: int
    screens: list[Array]  # uint8 [H, W, 3] for each frame
    score: float  # so far


@dataclass(frozen=True)
class _Step:
    picture: Array
    screens: list[Array]
    score: float
    new_stack: bool
    is_over: bool


class Camera(ABC):
    frames_per_second: float = ATARI_FRAMES_PER_SECOND
    action_names: list[str]

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def shots(self, player: Player) -> Iterator[Shot]:
        policy, picture = self._policy, self._reset(player.game_seed)
        while True:
            stack = player.window(policy.info.spaces.as_stored(picture))
            with single_threaded():
                [q_values] = policy.q_values(stack.reshape(1, *policy.observation_shape))
            action = player.choose(q_values)
            step = self._step(action)
            yield Shot(stack, q_values, action, step.screens, step.score)
            if step.is_over:
                return
            if step.new_stack:
                player.window.reset()
            picture = step.picture

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reset(self, seed: int) -> Array: ...

    @abstractmethod
    def _step(self, action: int) -> _Step: ...


def make_camera(policy: Policy) -> Camera:
    return _TwinCamera(policy) if runs_natively(policy.info.setup) else _WrapperCamera(policy)


class _TwinCamera(Camera):
    """ale-py's vector environment cannot render, and the wrappers would draw other random numbers.

    So a twin with the same seed takes the same actions, a frame at a time, and gives whole screens.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        setup = policy.info.setup
        whole_screens = presets.load("standard", frame_skip=1, color="rgb", resize="none")
        endless = replace(setup.env, max_episode_frames=factory.frame_cap(setup) + 1)
        self._envs = make_environments(setup, 1, policy.device)
        self._twin = make_environments(
            GameSetup(setup.game, whole_screens, endless), 1, policy.device
        )
        with closing(factory.picture_env(setup)) as env:
            self.action_names = _action_names(env)

    def close(self) -> None:
        self._envs.close()
        self._twin.close()

    def _reset(self, seed: int) -> Array:
        self._score = 0.0
        self._twin.reset({0: seed})
        picture: Array = self._envs.reset({0: seed})[0]
        return picture

    def _step(self, action: int) -> _Step:
        actions, screens = np.array([action]), []
        self._envs.send(actions)
        for _ in range(self._policy.info.preprocess.skip_range[0]):
            self._twin.send(actions)
            frame = self._twin.recv()
            self._score += float(frame.rewards[0])
            if frame.episodes:  # its picture is already the next game's
                break
            screens.append(frame.pictures[0])
        outcome = self._envs.recv()
        return _Step(outcome.pictures[0], screens, self._score, False, bool(outcome.episodes))


class _WrapperCamera(Camera):
    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        setup = policy.info.setup
        self._is_atari = games.is_atari(setup.game)
        if self._is_atari:
            with_frames = replace(setup.preprocess, info_frames="all")
            self._env = factory.picture_env(replace(setup, preprocess=with_frames))
        else:
            with closing(factory.registered_env(setup.game)) as env:
                if "rgb_array" not in env.metadata.get("render_modes", ()):
                    raise UserError(f"{setup.game} has no rgb_array rendering to make a video of.")
            self._env = factory.picture_env(setup, "rgb_array")
            self.frames_per_second = self._env.metadata.get("render_fps") or 30
        self.action_names = _action_names(self._env)

    def close(self) -> None:
        self._env.close()

    def _reset(self, seed: int) -> Array:
        picture, info = self._env.reset(seed=seed)
        self._lives = info["lives"] if self._is_atari else 0
        return np.asarray(picture)

    def _step(self, action: int) -> _Step:
        picture, _, terminated, truncated, info = self._env.step(action)
        screens = [frame["raw"] for frame in info["frames"]] if self._is_atari else [self._render()]
        lives, self._lives = self._lives, info["lives"] if self._is_atari else 0
        restarts = self._policy.info.preprocess.lost_life == "restart" and 0 < self._lives < lives
        return _Step(picture, screens, info["score"], restarts, terminated or truncated)

    def _render(self) -> Array:
        try:
            screen: Array = np.array(self._env.render())
        except gymnasium.error.DependencyNotInstalled as error:
            raise UserError(f"{self._policy.info.game} cannot be drawn: {error}") from None
        is_scaled = screen.dtype.kind == "f" and screen.max() <= 1  # as MinAtar's are
        return (255 * screen if is_scaled else screen).astype(np.uint8)


def _action_names(env: gymnasium.Env[Array, int]) -> list[str]:
    meanings = getattr(env.unwrapped, "get_action_meanings", None)
    assert isinstance(env.action_space, gymnasium.spaces.Discrete)
    return meanings() if meanings else [f"action {index}" for index in range(env.action_space.n)]
