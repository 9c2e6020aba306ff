"""The figures that describe a training run, for TensorBoard and `summary.json`."""

import statistics
from collections import deque
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from platform import python_version
from typing import Any

import numpy as np

from dqn import __version__
from dqn.algorithm.loop import TrainingLoop
from dqn.callbacks.edited_network import EditedNetwork
from dqn.environments.vector.interface import Episode
from dqn.system.devices import seed_device
from dqn.system.seeding import RngStream, draw_seed, generator
from dqn.system.stopwatch import shares
from dqn.training.diagnostics import diagnose

RECENT_EPISODES = 20


class Metrics:
    def __init__(self, loop: TrainingLoop, network: EditedNetwork) -> None:
        self._loop, self._network = loop, network
        self._episodes = 0
        self._recent_scores: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._at_last_log: dict[str, Any] = {
            "steps": 0,
            "updates": 0,
            "loss_and_q_sums": np.zeros(2),
            "seconds": {},
        }
        self._can_diagnose = True

    def add_episodes(self, episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            self._episodes += 1
            self._recent_scores.append(episode.score)

    @property
    def recent_score(self) -> float | None:
        return statistics.fmean(self._recent_scores) if self._recent_scores else None

    def scalars(self) -> dict[str, float]:
        """By TensorBoard tag, over the steps since the last call; none if there were none."""
        loop, last = self._loop, self._at_last_log
        if loop.steps == last["steps"]:
            return {}
        sums, seconds = np.array(loop.loss_and_q_sums.tolist()), loop.stopwatch.seconds()
        interval_seconds = sum(seconds.values()) - sum(last["seconds"].values())
        scalars = {
            "train/epsilon": loop.epsilon,
            "speed/steps_per_second": (loop.steps - last["steps"]) / interval_seconds,
            **{f"time/{name}": share for name, share in shares(seconds, last["seconds"]).items()},
        }
        if self.recent_score is not None:
            scalars["train/recent_score"] = self.recent_score
        if updates := loop.updates - last["updates"]:
            means = (sums - last["loss_and_q_sums"]) / updates
            scalars["train/loss"], scalars["train/q_value"] = means
            scalars |= self._diagnose() if self._can_diagnose else {}
        last.update(steps=loop.steps, updates=loop.updates, loss_and_q_sums=sums, seconds=seconds)
        return scalars

    def _diagnose(self) -> dict[str, float]:
        loop, config = self._loop, self._loop.config
        rng, device = generator(config.seed, RngStream.DIAGNOSTICS, loop.steps), loop.agent.device
        batch = loop.replay.sample(config.agent.batch_size, rng, device)
        if loop.draws_from_torch:
            seed_device(device, draw_seed(rng))  # which the next vector step seeds anew
        try:
            online = self._network.for_diagnostics()
            return diagnose(loop.agent, online, batch, config.network.head == "c51")
        except Exception as error:  # a user's loss may not be copyable; the run matters more
            self._can_diagnose, cause = False, str(error).partition("\n")[0]
            print(f"Note: the gradient norm, TD error and dormant share are not logged: {cause}")
            return {}

    def totals(self) -> dict[str, Any]:
        """Over the whole run so far."""
        loop = self._loop
        seconds = loop.stopwatch.elapsed_seconds
        return {
            "game": loop.config.game,
            "recipe": loop.config.recipe,
            "seed": loop.config.seed,
            "steps": loop.steps,
            "frames": loop.steps * sum(loop.config.preprocess.skip_range) // 2,
            "updates": loop.updates,
            "target_syncs": loop.target_syncs,
            "episodes": self._episodes,
            "recent_score": self.recent_score,
            "seconds": seconds,
            "steps_per_second": loop.steps / seconds,
            "seconds_by_activity": loop.stopwatch.seconds(),
            "replay": {"device": str(loop.replay.device), "bytes": loop.replay.nbytes},
        }

    def state_dict(self) -> dict[str, Any]:
        scores = list(self._recent_scores)
        return {"episodes": self._episodes, "recent_scores": scores, **self._at_last_log}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._episodes = state["episodes"]
        self._recent_scores.extend(state["recent_scores"])
        self._at_last_log = {key: state[key] for key in self._at_last_log}


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "numba", "ale-py", "gymnasium")}
    return {"dqn": __version__, "python": python_version(), **libraries}
