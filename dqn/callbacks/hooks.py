"""Calls the callbacks' methods that take a `trainer`: between vector steps, and within them."""

import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dqn.algorithm.loop import StepHooks, TrainingLoop
from dqn.callbacks.callback import Callback, Choice, EpisodeRow, Steps, overrides
from dqn.callbacks.controls import Controls
from dqn.environments.vector.interface import Episode, StepResult
from dqn.errors import UserError
from dqn.system.devices import seed_device
from dqn.system.seeding import RngStream, draw_seed, generator
from dqn.system.torch_state import generator_kept


class Hooks(StepHooks):
    def __init__(
        self, loop: TrainingLoop, callbacks: Mapping[str, Callback], trainer: Controls | None = None
    ) -> None:
        self._loop, self._callbacks, self._trainer = loop, callbacks, trainer or Controls()
        self._trainer._attach(loop, self._stop)
        self.stopped_short_of_steps: int | None = None  # the budget, if a callback has ended it
        loop.hooks = self

    @property
    def is_stopped(self) -> bool:
        """Whether a callback has stopped the run. A larger `steps` lets it go on."""
        return self._loop.config.steps <= (self.stopped_short_of_steps or 0)

    def call(self, hook: str, *arguments: Any, env: int | None = None) -> None:
        for name in self._listeners(hook):
            self._call(name, hook, *arguments, env=env)

    def on_episodes(self, episodes: Iterable[Episode], seconds: float) -> None:
        for each in episodes:
            values = (each.score, each.steps, each.truncated, int(each.env), seconds)
            self.call("on_episode", EpisodeRow(self._loop.steps, *values), env=each.env)

    def choose_actions(self, actions: NDArray[np.int64]) -> NDArray[np.int64]:
        if not (listeners := self._listeners("choose_actions")):
            return actions
        agent, replay, device = self._loop.agent, self._loop.replay, self._loop.agent.device
        newest = replay.newest()
        # Graphs made in a callback's inference mode could not be used outside it.
        q_values = torch.inference_mode(False)(agent.q_values)
        lazy = {  # cached, so that all the callbacks see the same noise
            "observations": cache(lambda: replay.observations(newest.to(replay.device)).to(device)),
            "q_values": cache(lambda: q_values(newest).to(device)),
        }
        is_first = torch.tensor(replay.newest_is_first, device=device)
        for name, callback in listeners.items():
            choice = Choice(lazy, actions=torch.tensor(actions, device=device), is_first=is_first)
            with generator_kept(device):  # the step's own draws do not depend on the callback's
                chosen = self._call(name, "choose_actions", choice)
            chosen = self._as_actions(choice.actions if chosen is None else chosen, callback)
            if not callback.affects_result and not np.array_equal(chosen, actions):
                raise _not_a_watcher(callback, "choose_actions changed the actions")
            actions = chosen
        return actions

    def on_stored(self, actions: NDArray[np.int64], result: StepResult) -> None:
        if not (listeners := self._listeners("collect")):
            return
        replay, device = self._loop.replay, self._loop.agent.device
        before, after = (each.to(device) for each in replay.last_observations())
        columns = (actions, result.rewards, result.terminal, result.ended)
        taken, rewards, terminal, ended = (torch.tensor(each, device=device) for each in columns)
        steps = Steps(before, taken, rewards, terminal, ended, after, extras={})
        for name, callback in listeners.items():
            given = steps._replace(rewards=steps.rewards.clone(), extras=dict(steps.extras))
            with generator_kept(device):
                changed = self._call(name, "collect", given)
            changed = given if changed is None else changed
            rewards = self._as_rewards(changed, callback).to(device)
            if not callback.affects_result and not torch.equal(rewards, steps.rewards):
                raise _not_a_watcher(callback, "collect changed the rewards")
            steps = steps._replace(rewards=rewards, extras=changed.extras)
        replay.amend_newest(steps.rewards, steps.extras)

    def _stop(self) -> None:
        self.stopped_short_of_steps = self._loop.config.steps

    def _listeners(self, hook: str) -> dict[str, Callback]:
        return {name: each for name, each in self._callbacks.items() if overrides(each, hook)}

    def _call(self, name: str, hook: str, *arguments: Any, env: int | None = None) -> Any:
        """Seeds torch first, so that its draws depend on no resume and on no other callback."""
        loop, caller = self._loop, f"{name}.{hook}" if env is None else f"{name}.{hook}.{env}"
        index = loop.steps << 32 | zlib.crc32(caller.encode())
        seed = draw_seed(generator(loop.config.seed, RngStream.CALLBACKS, index))
        seed_device(loop.agent.device, seed)
        return loop.agent.user.call(self._callbacks[name], hook, self._trainer, *arguments)

    def _as_actions(self, chosen: object, callback: Callback) -> NDArray[np.int64]:
        actions = np.asarray(chosen.cpu() if isinstance(chosen, torch.Tensor) else chosen)
        count, most = self._loop.envs.num_envs, self._loop.envs.spaces.num_actions - 1
        is_valid = actions.shape == (count,) and actions.dtype.kind in "iu"
        if not (is_valid and actions.min() >= 0 and actions.max() <= most):
            raise UserError(
                f"{type(callback).__name__}.choose_actions must return {count} integers from 0 to "
                f"{most}, one for each environment. It returned {chosen!r:.200}"
            )
        return actions.astype(np.int64)

    def _as_rewards(self, steps: object, callback: Callback) -> torch.Tensor:
        count, caller = self._loop.envs.num_envs, f"{type(callback).__name__}.collect"
        if not isinstance(steps, Steps):
            raise UserError(f"{caller} must return steps._replace(...), or nothing.")
        rewards = torch.as_tensor(steps.rewards).detach().float()
        if rewards.shape != (count,) or not rewards.isfinite().all():
            raise UserError(f"{caller} must give {count} finite rewards. It gave {rewards!r:.200}")
        return rewards


def _not_a_watcher(callback: Callback, deed: str) -> UserError:
    return UserError(f"{type(callback).__name__}.{deed}, so its affects_result cannot be False.")
