"""One sitting of a run: the loop, with logging, evaluation and saving between its turns."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from tqdm import tqdm

from dqn.algorithm.loop import TrainingLoop
from dqn.config import games
from dqn.config.settings import TrainConfig
from dqn.config.validation import to_plain
from dqn.errors import UserError
from dqn.evaluation import rollouts
from dqn.storage import run_dir
from dqn.storage.policy_paths import BEST_POLICY
from dqn.system import devices
from dqn.system.signals import Stopped, StopRequest
from dqn.training.best_policy import Policies
from dqn.training.build import why_not_compiled
from dqn.training.checkpoint import Checkpoint
from dqn.training.logs import Logs
from dqn.training.metrics import Metrics, versions
from dqn.training.progress import Progress


class Run:
    """Writes nothing until `execute`, so a state that fails to load leaves its folder as it was."""

    def __init__(self, loop: TrainingLoop, stop: StopRequest, left_open: Mapping[str, str]) -> None:
        self._loop, self._config, self._stop = loop, loop.config, stop
        self._metrics, self._policies = Metrics(loop), Policies(loop)
        self._checkpoint = Checkpoint(loop.config.run_dir, loop.replay)
        machine = devices.describe(loop.learner.device)
        # The "origin" of the next sitting, which compares its own machine with this one.
        self._origin = {"left_open": left_open, "versions": versions(), "hardware": machine}
        self._sitting = 1
        self._log_lengths: Mapping[str, int] = {}
        self._evaluation_is_due = False

    def state_dict(self) -> dict[str, Any]:
        return {
            "config": to_plain(self._config),
            "origin": self._origin,
            "sitting": self._sitting,
            "evaluation_is_due": self._evaluation_is_due,
            "loop": self._loop.state_dict(),
            "metrics": self._metrics.state_dict(),
            "policies": self._policies.state_dict(),
            "logs": self._logs.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        print(f"Continuing from step {state['loop']['steps']:,}...", flush=True)
        self._sitting, self._log_lengths = state["sitting"] + 1, state["logs"]
        self._evaluation_is_due = state["evaluation_is_due"]
        self._metrics.load_state_dict(state["metrics"])
        self._policies.load_state_dict(state["policies"])
        self._checkpoint.load_replay(state, self._stop.check)
        if not self._loop.load_state_dict(state["loop"], self._stop.check):
            print(
                "Note: the environments did not repeat their games under the same seeds and "
                "actions. The games in flight are cut, as at a time-out; all else carries over."
            )

    def execute(self) -> None:
        loop, config = self._loop, self._config
        print(_opening_lines(loop), flush=True)
        self._write_summary("running")  # first, since it is what marks the folder as a run
        run_dir.write_config(config)
        self._logs = Logs(config, self._sitting, loop.steps, self._log_lengths)
        self._progress = Progress(config.steps, loop.steps)
        try:
            self._train()
        except Stopped:
            self._end("interrupted")
            raise
        except Exception as error:
            with suppress(OSError):  # a full disk fails this too
                self._end("failed", error=str(error) or type(error).__name__)
            raise
        self._end("finished")

    def close(self) -> None:
        self._checkpoint.close()

    def _train(self) -> None:
        loop, config = self._loop, self._config
        self._save()
        try:
            if self._evaluation_is_due:
                self._evaluate()
            while loop.steps < config.steps:
                self._stop.check()
                self._turn()
            last_eval = self._policies.last_eval
            self._logs.log_scalars(self._metrics.scalars(), loop.steps)
            self._save()
            if not last_eval or last_eval["step"] < loop.steps:
                self._evaluate()
        except Stopped:
            self._save()
            raise

    def _turn(self) -> None:
        loop, config = self._loop, self._config
        episodes = loop.turn()
        if not np.isfinite(loop.loss_and_q_sums).all():
            raise self._divergence()
        self._metrics.add_episodes(episodes)
        self._logs.log_episodes(episodes, loop.steps, loop.stopwatch.elapsed_seconds)
        with loop.stopwatch("save"):
            self._checkpoint.keep_up()

        if loop.passed_multiple_of(config.log.every_steps):
            self._logs.log_scalars(self._metrics.scalars(), loop.steps)
            self._write_summary("running")
        if (period := config.checkpoint.keep_every_steps) and loop.passed_multiple_of(period):
            with loop.stopwatch("save"):
                self._policies.keep_snapshot()
        if config.eval.episodes and loop.passed_multiple_of(config.eval.every_steps):
            self._evaluation_is_due = True
            self._save()
            self._evaluate()
        elif time.monotonic() - self._saved_at >= config.checkpoint.every_seconds:
            self._save()
        if self._progress.is_due():
            self._progress.show(loop.steps, loop.epsilon, self._metrics.recent_score)

    def _save(self) -> None:
        with self._loop.stopwatch("save"):
            if not all(
                weight.isfinite().all() for weight in self._loop.learner.policy_weights().values()
            ):
                raise self._divergence()
            self._checkpoint.save(self.state_dict())
            self._policies.write()
        self._saved_at = time.monotonic()

    def _evaluate(self) -> None:
        if not self._config.eval.episodes:
            self._evaluation_is_due = False
            return
        steps, started = self._loop.steps, time.monotonic()
        self._progress.say(f"Evaluating at step {steps:,}...")
        with self._loop.stopwatch("evaluate"):
            clip = self._clip() if self._config.log.clip_seconds else None
            result = self._policies.evaluate(on_turn=self._stop.check)
        if clip:
            self._logs.log_clip(clip, steps)
        self._logs.log_evaluation(result, self._loop.stopwatch.elapsed_seconds)
        self._evaluation_is_due = False
        self._save()
        self._write_summary("running")
        self._progress.pause(time.monotonic() - started)
        kept = f", saved as {BEST_POLICY}" if result is self._policies.best_eval else ""
        self._progress.say(
            f"Evaluation score {result['mean']:.1f} over {self._config.eval.episodes} games{kept}"
        )

    def _clip(self) -> bytes | None:
        config = self._config
        policy = rollouts.on_learner(self._policies.current(), config.learner)
        try:
            from dqn.evaluation.video import video

            return video.clip(policy, config.seed, config.log.clip_seconds, self._stop.check)
        except Exception as error:  # whatever the encoder or a renderer does, the run matters more
            self._progress.say(f"Note: no clip was logged: {error}")
            return None

    def _end(self, status: str, **details: str) -> None:
        loop = self._loop
        self._progress.show(loop.steps, loop.epsilon, self._metrics.recent_score)
        self._progress.close()
        self._logs.close()
        self._write_summary(status, **details)
        elapsed = tqdm.format_interval(loop.stopwatch.elapsed_seconds)
        advice = " It is saved, and the same command continues it." * (status == "interrupted")
        print(
            f"{status.capitalize()} at step {loop.steps:,} after {elapsed}.{advice} "
            f"The run is in {self._config.run_dir}",
            flush=True,
        )

    def _write_summary(self, status: str, **details: str) -> None:
        scores = {"last_eval": self._policies.last_eval, "best_eval": self._policies.best_eval}
        summary = {"status": status, **details, **self._metrics.totals(), **scores, **self._origin}
        run_dir.write_summary(self._config.run_dir, summary)

    def _divergence(self) -> UserError:
        return UserError(
            f"Training diverged by step {self._loop.steps:,}: the loss or the weights are no "
            "longer finite. The last good state and policies are kept. "
            f"Try a value below optimizer.lr={self._config.optimizer.lr}."
        )


def _learner(config: TrainConfig) -> str:
    if config.learner == "compiled":
        return "the compiled learner"
    reason = why_not_compiled(config)
    why = f"the compiled one {reason}" if reason else "learner=torch; learner=compiled is faster"
    return f"the torch learner ({why})"


def _opening_lines(loop: TrainingLoop) -> str:
    config, replay = loop.config, loop.replay
    size = tqdm.format_sizeof(replay.nbytes, "B")
    place = "" if replay.device == loop.learner.device else " in host memory"
    lines = [
        f"Training {games.title(config.game)} with recipe {config.recipe}, seed {config.seed}: "
        f"{config.steps:,} steps in {config.env.num_envs} environments "
        f"(preprocess={config.preprocess.name}, on {loop.envs.description}), "
        f"learning on {config.device} in {config.precision} with {_learner(config)}, "
        f"and {size} of replay{place}. "
        f"Writing to {config.run_dir}"
    ]
    if config.steps <= config.replay.warmup_steps:
        lines.append(
            f"Note: the run ends within replay.warmup_steps={config.replay.warmup_steps}, "
            "so it will learn nothing. Raise steps, or lower the warm-up."
        )
    if len(loop.envs.spaces.picture_shape) == 1 and config.recipe != "vector":
        lines.append(f"Note: recipe={config.recipe} is made for Atari. Try recipe=vector.")
    return "\n".join(lines)
