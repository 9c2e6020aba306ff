"""The figures that describe a training run, for TensorBoard and `summary.json`."""

import re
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
from dqn.errors import UserError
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
        # The loop's totals at the last call of `scalars`.
        self._steps = self._updates = 0
        self._loss_and_q_sums = np.zeros(2)
        self._seconds: dict[str, float] = {}
        self._logged: dict[str, list[float]] = {}  # by callbacks since then: a sum and its count
        self._can_diagnose = True
        self.stopped_short_of_steps: int | None = None  # the budget, if a callback has ended it

    def add(self, name: str, total: float, count: float = 1) -> None:
        if name not in self._logged and not re.fullmatch(r"[A-Za-z][\w./-]*", name):
            raise UserError(
                f"log({name!r}): begin with a letter, and keep to letters, digits and _./-"
            )
        before = self._logged.get(name, [0, 0])
        self._logged[name] = [before[0] + total, before[1] + count]

    def add_episodes(self, episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            self._episodes += 1
            self._recent_scores.append(episode.score)

    @property
    def is_stopped(self) -> bool:
        """By a callback. A larger `steps` lifts that."""
        return self._loop.config.steps <= (self.stopped_short_of_steps or 0)

    @property
    def recent_score(self) -> float | None:
        return statistics.fmean(self._recent_scores) if self._recent_scores else None

    def scalars(self) -> dict[str, float]:
        """By TensorBoard tag, over the steps since the last call; none if there were none."""
        loop = self._loop
        logged = {name: total / count for name, (total, count) in self._logged.items() if count}
        self._logged = {}
        if loop.steps == self._steps:
            return logged
        sums, seconds = np.array(loop.loss_and_q_sums.tolist()), loop.stopwatch.seconds()
        interval_seconds = sum(seconds.values()) - sum(self._seconds.values())
        scalars = {
            "train/epsilon": loop.epsilon,
            "speed/steps_per_second": (loop.steps - self._steps) / interval_seconds,
            **{f"time/{name}": share for name, share in shares(seconds, self._seconds).items()},
        }
        if self.recent_score is not None:
            scalars["train/recent_score"] = self.recent_score
        if updates := loop.updates - self._updates:
            means = (sums - self._loss_and_q_sums) / updates
            scalars["train/loss"], scalars["train/q_value"] = means
            scalars |= self._diagnose() if self._can_diagnose else {}
        self._steps, self._updates, self._seconds = loop.steps, loop.updates, seconds
        self._loss_and_q_sums = sums
        return scalars | logged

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
            "stopped_early": self.is_stopped,
            "replay": {"device": str(loop.replay.device), "bytes": loop.replay.nbytes},
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "episodes": self._episodes,
            "recent_scores": list(self._recent_scores),
            "steps": self._steps,
            "updates": self._updates,
            "loss_and_q_sums": self._loss_and_q_sums,
            "seconds": self._seconds,
            "logged": self._logged,
            "stopped_short_of_steps": self.stopped_short_of_steps,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._episodes = state["episodes"]
        self._recent_scores.extend(state["recent_scores"])
        self._steps, self._updates = state["steps"], state["updates"]
        self._loss_and_q_sums, self._seconds = state["loss_and_q_sums"], state["seconds"]
        self._logged = state.get("logged", {})
        self.stopped_short_of_steps = state.get("stopped_short_of_steps")


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "numba", "ale-py", "gymnasium")}
    return {"dqn": __version__, "python": python_version(), **libraries}
