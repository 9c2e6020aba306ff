"""Gymnasium wrappers for Atari, each of use alone (docs/preprocessing.md)."""

from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from ale_py import Action
from ale_py.env import AtariEnv
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import RecordConstructorArgs
from gymnasium.wrappers import FrameStackObservation

from dqn.config.settings import PreprocessConfig
from dqn.errors import UserError
from dqn.preprocessing import frames as processing
from dqn.preprocessing import presets
from dqn.system.arrays import Array

__all__ = [
    "FireEachLife",
    "FireReset",
    "FrameSkip",
    "IdleEachLife",
    "NoopReset",
    "ProcessScreens",
    "RecordScore",
    "StackEachLife",
]

Env = gymnasium.Env[Any, Any]
Info = dict[str, Any]
Reset = tuple[Any, Info]
Step = tuple[Any, SupportsFloat, bool, bool, Info]


class RecordedWrapper(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Records its arguments, so that `env.spec.make()` can build the same stack again."""

    def __init__(self, env: Env, **arguments: Any) -> None:
        RecordConstructorArgs.__init__(self, **arguments)
        gymnasium.Wrapper.__init__(self, env)


class NoopReset(RecordedWrapper):
    """Opens each episode with `low` to `high` no-op steps, both included."""

    def __init__(self, env: Env, low: int = 0, high: int = 29) -> None:
        super().__init__(env, low=low, high=high)
        if not 0 <= low <= high:
            raise UserError(f"NoopReset needs 0 <= low <= high, got {low} and {high}.")
        self._low, self._high = low, high
        self._atari = _atari(env)
        meanings = self._atari.get_action_meanings()
        self._noop = meanings.index("NOOP") if "NOOP" in meanings else None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        for _ in range(self.np_random.integers(self._low, self._high, endpoint=True)):
            observation, _, terminated, truncated, info = self._idle()
            if terminated or truncated:
                observation, info = self.env.reset(options=options)
        return observation, info

    def _idle(self) -> Step:
        if self._noop is not None:
            return self.env.step(self._noop)
        # Two games leave NOOP out of their actions, but their emulator takes it all the same.
        atari = self._atari
        atari.ale.act(Action.NOOP)
        return atari._get_obs(), 0, atari.ale.game_over(), False, dict(atari._get_info())


class FireReset(RecordedWrapper):
    """Presses FIRE for one step at the start of each episode."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._presses = [_action(env, "FIRE", "preprocess.fire=none")]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        for action in self._presses:
            observation, _, terminated, truncated, info = self.env.step(action)
            if terminated or truncated:
                observation, info = self.env.reset(options=options)
        return observation, info


class FireEachLife(FireReset):
    """Takes FIRE and then the action after it (1 and 2, mostly) after each reset and lost life.

    The step that loses a life takes both before it returns, and includes their rewards.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._presses.append((self._presses[0] + 1) % len(_atari(env).get_action_meanings()))

    def step(self, action: int) -> Step:
        return _step(self.env, action, after_lost_life=self._presses)


class IdleEachLife(RecordedWrapper):
    """Takes action 0 once after each lost life, as Stable-Baselines3's `EpisodicLifeEnv` does.

    The episode goes on, and the step that loses the life includes the no-op's reward.
    """

    def step(self, action: int) -> Step:
        return _step(self.env, action, after_lost_life=[0])


class StackEachLife(FrameStackObservation[Any, Any, Any]):
    """Gymnasium's stack, which is padded anew after each lost life as it is after a reset."""

    def step(self, action: Any) -> Step:
        ale = _atari(self.env).ale
        lives = ale.lives()
        stack, *rest = super().step(action)
        if 0 < ale.lives() < lives:
            stack[:-1] = stack[-1] if self.padding_type == "reset" else self.padding_value
            self.obs_queue.extend(stack.copy())
        return (stack, *rest)  # type: ignore[return-value]


class RecordScore(RecordedWrapper):
    """Puts the episode's score so far in `info["score"]`, out of the reach of later clipping."""

    _score = 0.0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        observation, info = self.env.reset(seed=seed, options=options)
        self._score = 0.0
        return observation, {**info, "score": self._score}

    def step(self, action: int) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._score += float(reward)
        return observation, reward, terminated, truncated, {**info, "score": self._score}


class FrameSkip(RecordedWrapper):
    """Makes a step of several frames, sums their rewards, and returns their pooled screen.

    `frames` is a number, or `(low, high)` to draw from. The screens come from the emulator itself,
    in its own `grey` or in RGB, so the environment inside may as well have `obs_type="ram"`.
    With `ram`, the console's memory takes the place of the screen.
    """

    def __init__(
        self,
        env: Env,
        frames: int | tuple[int, int] = 4,
        *,
        skip_action: str = "repeat",
        pool: str = "max",
        grey: bool = False,
        info_frames: str = "none",
        ram: bool = False,
    ) -> None:
        options = {"skip_action": skip_action, "pool": pool, "info_frames": info_frames}
        super().__init__(env, frames=frames, grey=grey, ram=ram, **options)
        self._config = presets.load("standard", frame_skip=frames, **options)
        atari = _atari(env)
        if atari._frameskip != 1:
            raise UserError(
                f"This environment already skips {atari._frameskip} frames, and the skips would "
                "multiply. Make it with frameskip=1."
            )
        self._ale = atari.ale
        screen = self._ale.getScreenGrayscale if grey else self._ale.getScreenRGB
        self._grab: Callable[[], Array] = self._ale.getRAM if ram else screen
        self._filler = None
        if skip_action == "noop":
            self._filler = _action(env, "NOOP", "preprocess.skip_action=repeat")
        self.observation_space = Box(0, 255, self._grab().shape, np.uint8)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        _, info = self.env.reset(seed=seed, options=options)
        return self._grab(), self._with_frames(info, self._record(0.0))

    def step(self, action: int) -> Step:
        low, high = self._config.skip_range
        count = low if low == high else self.np_random.integers(low, high, endpoint=True)
        total, screens, records = 0.0, [], []
        for _ in range(count):
            _, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            records += self._record(float(reward))
            if self._config.pool == "max":
                screens.append(self._grab())  # each one, since any frame may be the episode's last
            if terminated or truncated:
                break
            if self._filler is not None:
                action = self._filler
        screen = np.maximum(*screens[-2:]) if len(screens) > 1 else self._grab()
        return screen, total, terminated, truncated, self._with_frames(info, records)

    def _record(self, reward: float) -> list[Info]:
        if self._config.info_frames != "all":
            return []
        return [{"raw": self._ale.getScreenRGB(), "reward": reward}]

    def _with_frames(self, info: Info, records: list[Info]) -> Info:
        if self._config.info_frames == "raw":
            return {**info, "raw_frame": self._ale.getScreenRGB()}
        return {**info, "frames": records} if records else info


class ProcessScreens(RecordedWrapper):
    """Applies a preset's frame stages, from background to dtype, to any environment's screens."""

    def __init__(
        self, env: Env, preprocess: str | PreprocessConfig = "standard", **options: Any
    ) -> None:
        super().__init__(env, preprocess=preprocess, **options)
        self._config = config = presets.load(preprocess, **options)
        space = env.observation_space
        if not is_screen(space):
            raise UserError(f"ProcessScreens needs bytes [H, W] or [H, W, 3], got {space}.")
        self._screen_shape = space.shape or ()
        shape = processing.frame_shape(self._screen_shape, config)
        high = 1 if config.dtype == "float32" else 255
        self.observation_space = Box(0, high, shape, np.dtype(config.dtype).type)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        screen, info = self.env.reset(seed=seed, options=options)
        self._first_screen = np.array(screen)
        return self._process(screen, info), info

    def step(self, action: int) -> Step:
        screen, reward, terminated, truncated, info = self.env.step(action)
        return self._process(screen, info), reward, terminated, truncated, info

    def _process(self, screen: Array, info: Info) -> Array:
        screen = np.asarray(screen)
        if screen.shape != self._screen_shape or screen.dtype != np.uint8:
            raise UserError(
                f"{self.unwrapped} returned {screen.dtype} of shape {screen.shape}, and its space "
                f"says uint8 of shape {self._screen_shape}. Correct the environment."
            )
        if self._config.info_frames == "raw":
            info.setdefault("raw_frame", screen)  # where no `FrameSkip` gave a rawer one
        for frame in info.get("frames", ()) if self._config.info_frames == "all" else ():
            raw = frame["raw"] if screen.ndim == 3 else processing.ale_grey(frame["raw"])
            frame["processed"] = processing.process(raw, self._config, self._first_screen)
        return processing.process(screen, self._config, self._first_screen)


def is_bytes(space: gymnasium.Space[Any]) -> bool:
    """Whether these are values from 0 to 255, not small counts that happen to be uint8."""
    return isinstance(space, Box) and space.dtype == np.uint8 and space.high.max(initial=0) == 255


def is_screen(space: gymnasium.Space[Any]) -> bool:
    shape = space.shape or ()
    return is_bytes(space) and len(shape) >= 2 and shape[2:] in ((), (3,))


def require_discrete_actions(env: Env, name: str) -> Discrete[Any]:
    if not isinstance(env.action_space, Discrete):
        raise UserError(
            f"{name}: DQN needs discrete actions, and this action space is {env.action_space}. "
            "Choose an environment with a Discrete one, or wrap this one in "
            "gymnasium.wrappers.DiscretizeAction."
        )
    return env.action_space


def _step(env: Env, action: int, after_lost_life: list[int]) -> Step:
    """If the step loses a life, more actions become part of it, as far as the episode lasts."""
    ale = _atari(env).ale
    lives = ale.lives()
    observation, reward, terminated, truncated, info = env.step(action)
    for action in after_lost_life if 0 < ale.lives() < lives else []:
        if terminated or truncated:
            break
        earlier_frames = info.get("frames")
        observation, more, terminated, truncated, info = env.step(action)
        reward = float(reward) + float(more)
        if earlier_frames:
            info["frames"] = earlier_frames + info["frames"]
    return observation, reward, terminated, truncated, info


def _atari(env: Env) -> AtariEnv:
    require_discrete_actions(env, str(env.unwrapped))
    if not isinstance(env.unwrapped, AtariEnv):
        raise UserError(f"This wrapper needs one of ale-py's environments, got {env.unwrapped}.")
    return env.unwrapped


def _action(env: Env, meaning: str, fix: str) -> int:
    meanings = _atari(env).get_action_meanings()
    if meaning not in meanings:
        raise UserError(
            f"This game has no {meaning} action, only {', '.join(meanings)}. Use {fix}."
        )
    return meanings.index(meaning)
