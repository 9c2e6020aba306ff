"""Many copies of one game, stepped and preprocessed together in C++ threads."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from ale_py import AtariVectorEnv
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from dqn.config.settings import GameSetup
from dqn.environments.factory import is_plain_atari, loading_rom, time_limit_frames
from dqn.environments.spec import Spaces
from dqn.environments.vector.interface import Episode, StepResult
from dqn.environments.vector.separate import IDLE, SeparateEmulators

# The emulator's own time limit ends an episode on a stale frame, from which the target would
# bootstrap. So that limit is put out of reach, and steps are counted here.
_UNREACHABLE_FRAMES = 2**30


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
        can_idle: bool = False,
    ) -> None:
        preprocess, rules = setup.preprocess, setup.env
        frame_skip, _ = preprocess.skip_range
        make = partial(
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
        self._env: Any
        with loading_rom(setup.game):
            if can_idle:
                self._env = SeparateEmulators(partial(make, 1, num_threads=1), num_envs)
            else:
                self._env = make(num_envs, num_threads=min(threads, num_envs))
        self.num_envs, self.spaces, self.can_idle = num_envs, spaces, can_idle
        self._clip_reward = preprocess.clip_reward == "sum"
        self._terminal_on_life_loss = terminal_on_life_loss
        self._max_steps = time_limit_frames(setup) // frame_skip
        self._lives = np.zeros(num_envs, np.int32)
        self._scores = np.zeros(num_envs, np.int64)
        self._steps = np.zeros(num_envs, np.int64)

    def reset(self, seeds: Mapping[int, int]) -> NDArray[np.uint8]:
        mask = np.isin(np.arange(self.num_envs), list(seeds))
        return self._restart(mask, np.array([seeds[env] for env in sorted(seeds)]))

    def send(self, actions: NDArray[np.int64]) -> None:
        last_action = self.spaces.num_actions - 1
        if actions.min() < (IDLE if self.can_idle else 0) or actions.max() > last_action:
            # The emulator would hang for ever, deaf to Ctrl-C.
            raise ValueError(f"actions must be from 0 to {last_action}, got {actions}")
        self._env.send(actions)

    def recv(self) -> StepResult:
        observations, raw_rewards, game_over, _, info = self._env.recv()
        frames = observations[:, 0]
        self._scores += raw_rewards
        self._steps += 1

        lost_life = info["lives"] < self._lives
        self._lives = info["lives"]
        truncated = (self._steps >= self._max_steps) & ~game_over
        ended = game_over | truncated
        episodes = [
            Episode(env, float(self._scores[env]), int(self._steps[env]), bool(truncated[env]))
            for env in np.flatnonzero(ended).tolist()
        ]
        self._scores[ended] = self._steps[ended] = 0

        final_frames = {env: frames[env] for env in np.flatnonzero(truncated).tolist()}
        if final_frames:
            frames = self._restart(truncated, seeds=None)

        rewards = raw_rewards.clip(-1, 1) if self._clip_reward else raw_rewards
        terminal = game_over | lost_life if self._terminal_on_life_loss else game_over
        return StepResult(
            frames, rewards.astype(np.float32), terminal, ended, final_frames, episodes
        )

    def close(self) -> None:
        del self._env  # its threads end with it

    def _restart(
        self, mask: NDArray[np.bool_], seeds: NDArray[np.int64] | None
    ) -> NDArray[np.uint8]:
        observations: NDArray[np.uint8]
        observations, info = self._env.reset(seed=seeds, options={"reset_mask": mask})
        self._lives = info["lives"]
        self._scores[mask] = self._steps[mask] = 0
        frames: NDArray[np.uint8] = observations[:, 0]
        return frames
