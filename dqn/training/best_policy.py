"""A run's policy files: the last, the best that its evaluations have found, and snapshots."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch

from dqn.algorithm.loop import TrainingLoop
from dqn.config.validation import parse, to_plain
from dqn.evaluation import rollouts
from dqn.policies.policy import EvalProtocol, Policy, PolicyInfo
from dqn.storage.folder import Folder
from dqn.storage.run_dir import BEST_POLICY, LAST_POLICY, SNAPSHOTS
from dqn.system.seeding import RngStream


def current_policy(loop: TrainingLoop) -> Policy:
    config = loop.config
    protocol = EvalProtocol(
        sticky=config.env.sticky,
        noop_max=config.env.noop_max,
        max_episode_frames=config.eval_time_limit_frames,
        epsilon=config.eval.epsilon,
        mode=config.env.mode,
        difficulty=config.env.difficulty,
        full_action_space=config.env.full_action_space,
    )
    info = PolicyInfo(
        game=config.game,
        spaces=loop.envs.spaces,
        steps=loop.steps,
        preprocess=config.preprocess,
        network=config.network,
        protocol=protocol,
    )
    return Policy(info, loop.learner.policy_weights(), loop.learner.device)


class Policies:
    def __init__(self, loop: TrainingLoop, folder: Folder) -> None:
        self._loop, self._folder = loop, folder
        self.last_eval: dict[str, Any] | None = None
        self.best_eval: dict[str, Any] | None = None
        self._best: Policy | None = None
        self._best_is_written = False

    def evaluate(self, on_step: Callable[[int], object]) -> dict[str, Any]:
        config, policy = self._loop.config, current_policy(self._loop)
        episodes = rollouts.play(
            rollouts.on_learner(policy, config.learner),
            config.eval.episodes,
            seed=config.seed,
            stream=RngStream.PERIODIC_EVALUATION,
            num_envs=rollouts.auto_num_envs(),
            on_step=on_step,
        )
        conditions = {"step": self._loop.steps, "protocol": policy.info.protocol.to_plain()}
        result = self.last_eval = conditions | rollouts.summarize(episodes)
        # Scores under different protocols are not comparable. A tie goes to the later policy.
        best = self.best_eval
        if not best or best["protocol"] != result["protocol"] or result["mean"] >= best["mean"]:
            self._best, self.best_eval, self._best_is_written = policy, result, False
        return result

    def keep_snapshot(self) -> None:
        name = f"{SNAPSHOTS}/step-{self._loop.steps:010}.safetensors"
        self._folder.write(name, current_policy(self._loop).to_bytes())

    def write(self) -> None:
        """Call after saving the state, so that no file is ever ahead of it."""
        self._folder.write(LAST_POLICY, current_policy(self._loop).to_bytes())
        if self._best is not None and not self._best_is_written:
            self._folder.write(BEST_POLICY, self._best.to_bytes())
            self._best_is_written = True

    def state_dict(self) -> dict[str, Any]:
        best = self._best and {
            "info": to_plain(self._best.info),
            "weights": self._best.network.state_dict(),
        }
        return {"last_eval": self.last_eval, "best_eval": self.best_eval, "best": best}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.last_eval, self.best_eval = state["last_eval"], state["best_eval"]
        if best := state["best"]:
            weights = {name: torch.from_numpy(array) for name, array in best["weights"].items()}
            # The run's own network, which has been checked: the stored one could name any code.
            info = replace(parse(PolicyInfo, best["info"]), network=self._loop.config.network)
            self._best = Policy(info, weights, torch.device("cpu"))
