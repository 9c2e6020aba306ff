"""A run's saved replay buffer as episodes or transitions, for offline RL."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from dqn.errors import UserError
from dqn.replay.buffer import Transitions
from dqn.storage import run_dir
from dqn.storage.folder import Folder
from dqn.system.arrays import Array
from dqn.training.checkpoint import read_chunks, read_state


class StoredEpisode(NamedTuple):
    """T steps. Under `preprocess.lost_life=restart` it is one life."""

    frames: Array  # [1 + T, *frame_shape], not stacked; the last is blank after game over
    actions: Array  # int64 [T]
    rewards: Array  # float32 [T], as the agent learned from them
    terminal: Array  # bool [T]: game over, or a lost life where that ends the return
    truncated: bool  # by the time limit, or by the save
    first_step: int  # above 0 if its beginning had left the buffer

    @property
    def lost_life(self) -> Array:
        """bool [T]: the terminal steps after which the game went on. The others are game over."""
        lost_life: Array = self.terminal.copy()
        lost_life[-1] &= self.truncated
        return lost_life


def episodes(path: Path) -> Iterator[StoredEpisode]:
    unfinished: dict[int, _Unfinished] = {}  # by environment
    with closing(Folder(path)) as folder:
        for rows in read_chunks(folder, read_state(path)):
            last_frames = iter(rows["timeout_pictures"])
            for vector_step, env in np.ndindex(rows["ages"].T.shape):
                at = env, vector_step
                frame, age = rows["pictures"][at].copy(), int(rows["ages"][at])
                timed_out = bool(rows["timed_out"][at])
                last = next(last_frames) if timed_out else 0 * frame
                if env in unfinished:
                    step = [rows[name][at] for name in ("actions", "rewards", "terminal")]
                    unfinished[env].frames.append(frame if age else last)
                    unfinished[env].steps.append(step)
                    if not age:  # this frame is the first of the next episode
                        yield unfinished.pop(env).episode(timed_out)
                unfinished.setdefault(env, _Unfinished(age, [frame], []))
    yield from (each.episode(truncated=True) for each in unfinished.values() if each.steps)


def transitions(path: Path, chunk_size: int) -> Iterator[Transitions]:
    if chunk_size < 1:
        raise UserError(f"chunk_size={chunk_size}: give 1 or more.")
    config = run_dir.read_config(path)
    stack, discount = config.preprocess.stack, config.agent.discount
    for episode in episodes(path):
        padding = episode.frames[:1].repeat(stack - 1, axis=0)
        frames = np.concatenate([padding * (config.preprocess.padding == "repeat"), episode.frames])
        # Where the beginning is lost, so are the older frames of the first few stacks.
        steps = np.arange(stack - 1 if episode.first_step else 0, len(episode.actions))
        for start in range(0, len(steps), chunk_size):
            part = steps[start : start + chunk_size]
            stacks = part[:, None] + np.arange(stack)
            discounts = np.float32(discount) * ~episode.terminal[part]
            columns = (frames[stacks], episode.actions[part], episode.rewards[part], discounts)
            yield Transitions(*map(torch.from_numpy, (*columns, frames[stacks + 1])))


class _Unfinished(NamedTuple):
    first_step: int
    frames: list[Array]
    steps: list[list[Any]]  # each an action, a reward, and whether it was terminal

    def episode(self, truncated: bool) -> StoredEpisode:
        actions, rewards, terminal = map(np.array, zip(*self.steps, strict=True))
        frames = np.stack(self.frames)
        return StoredEpisode(frames, actions, rewards, terminal, truncated, self.first_step)
