"""Many copies of one game, stepped and preprocessed together in C++ threads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from ale_py import ALEInterface, AtariVectorEnv, LoggerMode
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from dqn.config import GameRules, PreprocessConfig

# The emulator's own cap ends a game on a stale picture, and a time-out bootstraps from that
# picture. So its cap is put out of reach and steps are counted here.
_UNREACHABLE_FRAMES = 2**30


@dataclass(frozen=True)
class Episode:
    """One whole game, over all its lives."""

    env: int
    score: float  # unclipped
    steps: int
    timed_out: bool


@dataclass(frozen=True)
class Outcome:
    """What came of one action in each of E environments."""

    pictures: NDArray[np.uint8]  # [E, H, W]; where a game ended, the first of the next game
    rewards: NDArray[np.float32]  # [E], as the agent learns from them
    terminal: NDArray[np.bool_]  # [E]; the return stops here: game over, or a lost life
    ended: NDArray[np.bool_]  # [E]; game over or time-out
    timeout_pictures: dict[int, NDArray[np.uint8]]  # env: [H, W], the last of a timed-out game
    episodes: list[Episode]  # one for each environment that `ended`


class Environments(Protocol):
    """What training and evaluation need of an emulator. An ended game restarts by itself."""

    num_envs: int
    num_actions: int

    def reset(self, seeds: Mapping[int, int]) -> NDArray[np.uint8]:
        """Restarts the environments named, all of them at first. Returns pictures [E, H, W]."""

    def send(self, actions: NDArray[np.int64]) -> None:
        """Starts one step with actions [E], and returns at once."""

    def recv(self) -> Outcome:
        """Waits for the step that `send` started."""


def max_episode_steps(rules: GameRules, preprocess: PreprocessConfig) -> int:
    """The first step at or past the frame cap. Opening no-ops do not count."""
    return -(-rules.max_episode_frames // preprocess.frame_skip)


class AtariEnvironments:
    """`Environments` on ale-py's vector environment, whose threads end with this object."""

    def __init__(
        self,
        game: str,
        preprocess: PreprocessConfig,
        rules: GameRules,
        *,
        num_envs: int,
        threads: int,
        terminal_on_life_loss: bool = False,
    ) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self._env = AtariVectorEnv(
            game,
            num_envs,
            num_threads=min(threads, num_envs),
            repeat_action_probability=rules.sticky,
            noop_max=rules.noop_max,
            max_num_frames_per_episode=_UNREACHABLE_FRAMES,
            autoreset_mode=AutoresetMode.SAME_STEP,  # so that every turn is a real step
            frameskip=preprocess.frame_skip,
            maxpool=preprocess.pool == "max",
            img_height=preprocess.size[0],
            img_width=preprocess.size[1],
            stack_num=1,  # replay builds the stacks
            reward_clipping=False,  # scores need the raw rewards
            use_fire_reset=False,
            episodic_life=False,  # it would restart the whole game at each lost life
            life_loss_info=False,  # it would look the same as game over
        )
        self.num_envs = num_envs
        self.num_actions = len(self._env.ale.get_action_set())
        self._clip_reward = preprocess.clip_reward == "sum"
        self._terminal_on_life_loss = terminal_on_life_loss
        self._max_steps = max_episode_steps(rules, preprocess)
        self._lives = np.zeros(num_envs, np.int32)
        self._scores = np.zeros(num_envs, np.int64)
        self._steps = np.zeros(num_envs, np.int64)

    def reset(self, seeds: Mapping[int, int]) -> NDArray[np.uint8]:
        mask = np.isin(np.arange(self.num_envs), list(seeds))
        return self._restart(mask, np.array([seeds[env] for env in sorted(seeds)]))

    def send(self, actions: NDArray[np.int64]) -> None:
        if actions.min() < 0 or actions.max() >= self.num_actions:
            # The emulator would hang for ever, deaf to Ctrl-C.
            raise ValueError(f"actions must be from 0 to {self.num_actions - 1}, got {actions}")
        self._env.send(actions)

    def recv(self) -> Outcome:
        stacks, raw_rewards, game_over, _, info = self._env.recv()
        pictures = stacks[:, 0]
        self._scores += raw_rewards
        self._steps += 1

        lost_life = info["lives"] < self._lives
        self._lives = info["lives"]
        timed_out = (self._steps >= self._max_steps) & ~game_over
        ended = game_over | timed_out
        episodes = [
            Episode(env, float(self._scores[env]), int(self._steps[env]), bool(timed_out[env]))
            for env in np.flatnonzero(ended).tolist()
        ]
        self._scores[ended] = self._steps[ended] = 0

        timeout_pictures = {env: pictures[env] for env in np.flatnonzero(timed_out).tolist()}
        if timeout_pictures:
            pictures = self._restart(timed_out, seeds=None)

        rewards = raw_rewards.clip(-1, 1) if self._clip_reward else raw_rewards
        terminal = game_over | lost_life if self._terminal_on_life_loss else game_over
        return Outcome(
            pictures, rewards.astype(np.float32), terminal, ended, timeout_pictures, episodes
        )

    def _restart(
        self, mask: NDArray[np.bool_], seeds: NDArray[np.int64] | None
    ) -> NDArray[np.uint8]:
        stacks: NDArray[np.uint8]
        stacks, info = self._env.reset(seed=seeds, options={"reset_mask": mask})
        self._lives = info["lives"]
        self._scores[mask] = self._steps[mask] = 0
        return stacks[:, 0]
