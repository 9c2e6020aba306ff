"""The callbacks inside a vector step: choosing its actions, and seeing what it stores."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from dqn.algorithm.loop import StepHooks, TrainingLoop
from dqn.callbacks.callback import Callback, Choice, EpisodeRow, Steps
from dqn.callbacks.controls import HostHooks
from dqn.environments.vector.interface import Episode, StepResult
from dqn.errors import UserError


class CallbackStepHooks(StepHooks):
    def __init__(self, hooks: HostHooks, loop: TrainingLoop) -> None:
        self._hooks, self._loop = hooks, loop

    def choose_actions(self, actions: NDArray[np.int64]) -> NDArray[np.int64]:
        if not (listeners := self._hooks.listeners("choose_actions")):
            return actions
        agent, replay, device = self._loop.agent, self._loop.replay, self._loop.agent.device
        newest = replay.newest()
        observations = cache(lambda: replay.observations(newest.to(replay.device)).to(device))
        q_values = cache(lambda: agent.q_values(newest).to(device))
        is_first = torch.tensor(replay.newest_is_first, device=device)
        for name, callback in listeners.items():
            choice = Choice(torch.tensor(actions, device=device), is_first, observations, q_values)
            chosen = self._hooks.call_within_step(name, "choose_actions", choice)
            chosen = self._as_actions(choice.actions if chosen is None else chosen, callback)
            if not callback.affects_result and not np.array_equal(chosen, actions):
                raise _not_a_watcher(callback, "choose_actions changed the actions")
            actions = chosen
        return actions

    def on_stored(self, actions: NDArray[np.int64], result: StepResult) -> None:
        if not (listeners := self._hooks.listeners("collect")):
            return
        replay, device = self._loop.replay, self._loop.agent.device
        before, after = (each.to(device) for each in replay.last_observations())
        columns = (actions, result.rewards, result.terminal, result.ended)
        taken, rewards, terminal, ended = (torch.tensor(each, device=device) for each in columns)
        steps = Steps(before, taken, rewards, terminal, ended, after, extras={})
        for name, callback in listeners.items():
            given = steps._replace(rewards=steps.rewards.clone(), extras=dict(steps.extras))
            changed = self._hooks.call_within_step(name, "collect", given)
            changed = given if changed is None else changed
            rewards = self._as_rewards(changed, callback).to(device)
            if not callback.affects_result and not torch.equal(rewards, steps.rewards):
                raise _not_a_watcher(callback, "collect changed the rewards")
            steps = steps._replace(rewards=rewards, extras=changed.extras)
        replay.amend_newest(steps.rewards, steps.extras)

    def on_episodes(self, episodes: Iterable[Episode], seconds: float) -> None:
        for each in episodes:
            values = (each.score, each.steps, each.truncated, int(each.env), seconds)
            self._hooks.call("on_episode", EpisodeRow(self._loop.steps, *values), part=each.env)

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
