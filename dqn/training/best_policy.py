"""A run's policy files: the last, the best that its evaluations have found, and snapshots."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from torch import Tensor

from dqn.algorithm.loop import TrainingLoop
from dqn.callbacks.edited_network import EditedNetwork
from dqn.config.settings import GameRules
from dqn.config.validation import parse, to_plain
from dqn.evaluation import rollouts
from dqn.networks.modes import modes_restored
from dqn.policies.policy import (
    EvalProtocol,
    Policy,
    PolicyInfo,
    copy_weights,
    make_policy,
    policy_bytes,
)
from dqn.storage.folder import Folder
from dqn.storage.run_dir import BEST_POLICY, LAST_POLICY, SNAPSHOTS
from dqn.system.seeding import RngStream


def policy_info(loop: TrainingLoop, edits: tuple[str, ...]) -> PolicyInfo:
    config = loop.config
    rules = {field.name: getattr(config.env, field.name) for field in fields(GameRules)}
    rules["max_episode_frames"] = config.eval_time_limit_frames
    protocol = EvalProtocol(**rules, epsilon=config.eval.epsilon)
    game, spaces = config.game, loop.envs.spaces
    return PolicyInfo(game, spaces, loop.steps, config.preprocess, config.network, protocol, edits)


class Policies:
    def __init__(self, loop: TrainingLoop, folder: Folder, network: EditedNetwork) -> None:
        self._loop, self._folder, self._network = loop, folder, network
        self.last_eval: dict[str, Any] | None = None
        self.best_eval: dict[str, Any] | None = None
        self._best: tuple[PolicyInfo, dict[str, Tensor]] | None = None
        self._best_is_written = False

    @contextmanager
    def playing(self) -> Iterator[Policy]:
        """The current policy. Where a callback has changed its layers, on the network itself."""
        (info, weights), agent = self._current(), self._loop.agent
        if info.edits:
            with modes_restored(agent.online):
                yield Policy(info, agent.online.eval(), agent.device)
        else:
            policy = make_policy(info, weights, agent.device)
            yield rollouts.on_learner(policy, self._loop.config.learner)

    def evaluate(self, on_step: Callable[[int], object]) -> dict[str, Any]:
        config = self._loop.config
        with self.playing() as policy:
            episodes = rollouts.play(
                policy,
                config.eval.episodes,
                seed=config.seed,
                stream=RngStream.PERIODIC_EVALUATION,
                num_envs=rollouts.auto_num_envs(),
                on_step=on_step,
                worker_each=int(config.env.workers) >= int(config.env.num_envs),
            )
        conditions = {"step": self._loop.steps, "protocol": policy.info.protocol.to_plain()}
        result = self.last_eval = conditions | rollouts.summarize(episodes)
        # Scores under different protocols are not comparable. A tie goes to the later policy.
        best = self.best_eval
        if not best or best["protocol"] != result["protocol"] or result["mean"] >= best["mean"]:
            weights = copy_weights(self._network.weights())
            self._best, self._best_is_written = (policy.info, weights), False
            self.best_eval = result
        return result

    def keep_snapshot(self) -> None:
        name = f"{SNAPSHOTS}/step-{self._loop.steps:010}.safetensors"
        self._folder.write(name, policy_bytes(*self._current()))

    def write(self) -> None:
        """Call after saving the state, so that no file is ever ahead of it."""
        self._folder.write(LAST_POLICY, policy_bytes(*self._current()))
        if self._best is not None and not self._best_is_written:
            self._folder.write(BEST_POLICY, policy_bytes(*self._best))
            self._best_is_written = True

    def state_dict(self) -> dict[str, Any]:
        best = self._best and {"info": to_plain(self._best[0]), "weights": self._best[1]}
        return {"last_eval": self.last_eval, "best_eval": self.best_eval, "best": best}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.last_eval, self.best_eval = state["last_eval"], state["best_eval"]
        if best := state["best"]:
            self._best = parse(PolicyInfo, best["info"]), copy_weights(best["weights"])

    def _current(self) -> tuple[PolicyInfo, dict[str, Tensor]]:
        return policy_info(self._loop, tuple(self._network.describe())), self._network.weights()
