"""Many copies of one game, stepped and preprocessed together in C++ threads."""

import threading
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from ale_py import AtariVectorEnv
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from dqn.config.settings import GameSetup
from dqn.environments.factory import is_plain_atari, loading_rom, time_limit_frames
from dqn.environments.spec import Spaces
from dqn.environments.vector.interface import IDLE, Episode, StepResult

# The emulator's own time limit ends an episode on a stale frame, from which the target would
# bootstrap. So that limit is put out of reach, and steps are counted here.
_UNREACHABLE_FRAMES = 2**30
_NO_SEED = -1  # with which ale-py's generators go on from where they are
# Making an emulator holds Python's lock, and its first reset does not. Threads that take turns to
# make theirs overlap the two. Otherwise they would all make one, and then all reset it.
_MAKING = threading.Lock()


def can_run(setup: GameSetup) -> bool:
    """Stacking, padding and flattening are not asked of it, so any of those will do."""
    config = setup.preprocess
    low, high = config.skip_range
    return (
        is_plain_atari(setup)
        and config.source == "screen"
        and setup.env.mode is None
        and setup.env.difficulty is None
        and (config.noop_min == 0 or setup.env.noop_max == 0)
        and config.fire == "none"  # its own FIRE comes before the no-ops
        and config.lost_life == "continue"
        and low == high
        and config.skip_action == "repeat"
        and not config.subtract_background
        and config.color in ("ale", "rgb")
        and config.resize in ("opencv", "none")
        and config.dtype == "uint8"
        and config.clip_reward != "frame"
    )


class NativeEnvironments:
    """`Environments` on ale-py's vector environment."""

    description = "ale-py's C++ vector environment"

    def __init__(
        self,
        setup: GameSetup,
        spaces: Spaces,
        num_envs: int,
        terminal_on_life_loss: bool,
        threads: int,
    ) -> None:
        preprocess, rules = setup.preprocess, setup.env
        frame_skip, _ = preprocess.skip_range
        self._make = partial(
            AtariVectorEnv,
            setup.game,
            repeat_action_probability=rules.sticky,
            noop_max=rules.noop_max,
            full_action_space=rules.full_action_space,
            max_num_frames_per_episode=_UNREACHABLE_FRAMES,
            autoreset_mode=AutoresetMode.SAME_STEP,  # so that every vector step is a real step
            frameskip=frame_skip,
            maxpool=preprocess.pool == "max" and frame_skip > 1,
            grayscale=preprocess.color == "ale",
            img_height=spaces.frame_shape[0],
            img_width=spaces.frame_shape[1],
            stack_num=1,  # replay builds the stacks
            reward_clipping=False,  # scores need the raw rewards
            use_fire_reset=False,
            episodic_life=False,  # it would restart the episode at each lost life
            life_loss_info=False,  # it would look the same as game over
        )
        self.num_envs, self.spaces = num_envs, spaces
        self._game, self._threads = setup.game, threads
        self._clip_reward = preprocess.clip_reward == "sum"
        self._terminal_on_life_loss = terminal_on_life_loss
        self._max_steps = time_limit_frames(setup) // frame_skip
        self._frames = np.zeros((num_envs, *spaces.frame_shape), np.uint8)
        self._lives, self._scores, self._steps = np.zeros((3, num_envs), np.int64)
        self.split([np.arange(num_envs)])

    def split(self, groups: Iterable[NDArray[np.int64]]) -> None:
        """Call before the first reset. ale-py can only leave a whole group of emulators idle."""
        self._groups = [np.sort(envs) for envs in groups]
        self._emulators: dict[int, Any] = {}  # an `AtariVectorEnv` for each group, once it is reset

    def reset(self, seeds: Mapping[int, int]) -> NDArray[np.uint8]:
        """A seed makes ale-py load the ROM again, which takes as long as 300 steps."""
        self._frames = self._frames.copy()
        for group, envs in enumerate(self._groups):
            if not (mask := np.isin(envs, list(seeds))).any():
                continue
            if group not in self._emulators:
                threads = min(self._threads, len(envs))
                with _MAKING, loading_rom(self._game):
                    self._emulators[group] = self._make(len(envs), num_threads=threads)
                if not mask.all():  # it refuses to begin with a partial reset
                    self._emulators[group].reset()
            observations, info = self._emulators[group].reset(
                seed=np.array([seeds[env] for env in envs[mask]]), options={"reset_mask": mask}
            )
            self._frames[envs], self._lives[envs] = observations[:, 0], info["lives"]
            self._scores[envs[mask]] = self._steps[envs[mask]] = 0
        return self._frames

    def send(self, actions: NDArray[np.int64]) -> None:
        is_playing, last_action = actions != IDLE, self.spaces.num_actions - 1
        actions = actions * is_playing
        if actions.min() < 0 or actions.max() > last_action:
            # The emulator would hang for ever, deaf to Ctrl-C.
            raise ValueError(f"actions must be from 0 to {last_action}, got {actions}")
        self._steps += is_playing
        self._busy = [group for group, envs in enumerate(self._groups) if any(is_playing[envs])]
        for group in self._busy:
            self._emulators[group].send(actions[self._groups[group]])

    def recv(self) -> StepResult:
        rewards, game_over = np.zeros(self.num_envs, np.int64), np.zeros(self.num_envs, np.bool_)
        self._frames, lives_before = np.empty_like(self._frames), self._lives.copy()
        for group in self._busy:
            envs = self._groups[group]
            observations, rewards[envs], game_over[envs], _, info = self._emulators[group].recv()
            self._lives[envs] = info["lives"]
            if len(envs) == self.num_envs:
                self._frames = observations[:, 0]  # which saves a copy
            else:
                self._frames[envs] = observations[:, 0]
        self._scores += rewards
        terminal = game_over | ((self._lives < lives_before) & self._terminal_on_life_loss)
        ended = game_over | (self._steps >= self._max_steps)

        episodes, final_frames = [], {}
        for env in ended.nonzero()[0].tolist():
            score, steps = float(self._scores[env]), int(self._steps[env])
            episodes.append(Episode(env, score, steps, truncated=not game_over[env]))
            self._scores[env] = self._steps[env] = 0
            if not game_over[env]:
                final_frames[env] = self._frames[env]
        if final_frames:
            self.reset(dict.fromkeys(final_frames, _NO_SEED))
        learned = (np.sign(rewards) if self._clip_reward else rewards).astype(np.float32)
        return StepResult(self._frames, learned, terminal, ended, final_frames, episodes)

    def close(self) -> None:
        self._emulators.clear()  # their threads end with them
