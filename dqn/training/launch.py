"""One launch of a run: the loop, with callbacks, logs, evaluations and saves between its steps."""

import math
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

from tqdm import tqdm

from dqn.algorithm.loop import TrainingLoop
from dqn.callbacks.callback import Callback
from dqn.callbacks.controls import Controls
from dqn.callbacks.edited_network import EditedNetwork
from dqn.callbacks.hooks import Hooks
from dqn.callbacks.stored_state import decode, encode
from dqn.config.validation import to_plain
from dqn.environments.checks import BadValue
from dqn.errors import UserError
from dqn.storage import run_dir
from dqn.storage.folder import Folder
from dqn.system import devices
from dqn.system.seeding import TORCH_LOCK
from dqn.system.signals import Stopped, StopRequest
from dqn.training import loop_state, own_code, paths
from dqn.training.best_policy import Policies
from dqn.training.checkpoint import Checkpoint
from dqn.training.logs import Logs
from dqn.training.memory_watch import OutOfMemory, check_memory
from dqn.training.metrics import Metrics, versions
from dqn.training.opening import opening_lines
from dqn.training.progress import Progress

# On CUDA, reading the loss waits for the GPU, so it is checked only this often and at each save.
_CUDA_CHECK_STEPS = 4_096


class Launch:
    """Writes nothing until `execute`, so a state that fails to load leaves its folder as it was."""

    def __init__(
        self,
        loop: TrainingLoop,
        folder: Folder,
        stop: StopRequest,
        auto_settings: Mapping[str, str],
        callbacks: Mapping[str, Callback],
        trainer: Controls | None,
    ) -> None:
        self._loop, self._config, self._folder, self._stop = loop, loop.config, folder, stop
        self._network = EditedNetwork(loop)
        self._metrics = Metrics(loop, self._network)
        self._policies = Policies(loop, folder, self._network)
        self._path = paths.choose_path(loop.config, callbacks.values())
        self._checkpoint = Checkpoint(folder, loop.replay)
        # The "origin" of the next launch, which compares its own machine with this one.
        self._origin = {
            "left_open": auto_settings,
            "versions": versions(),
            "hardware": devices.describe(loop.agent.device),
            "path": self._path.name,
            "watchers": [name for name, each in callbacks.items() if not each.affects_result],
        }
        self._launch_number, self._evaluation_is_due = 1, False
        self._saved_logs: dict[str, Any] = {}
        self._generator_lock = TORCH_LOCK if loop.draws_from_torch else nullcontext()
        self._callbacks, self._hooks = callbacks, Hooks(loop, callbacks, trainer)
        self._hooks.call("on_start")
        self._callback_states()  # so that a state that cannot be saved is refused at once

    def state_dict(self) -> dict[str, Any]:
        of_callbacks = {
            "logged": {name: each.tolist() for name, each in self._loop.agent.user.logged.items()},
            "stopped_short_of_steps": self._hooks.stopped_short_of_steps,
        }
        return {
            "config": to_plain(self._config),
            "origin": self._origin,
            "sitting": self._launch_number,
            "evaluation_is_due": self._evaluation_is_due,
            "loop": loop_state.state_of(self._loop),
            "metrics": self._metrics.state_dict() | of_callbacks,
            "policies": self._policies.state_dict(),
            "callbacks": self._callback_states(),
            **self._network.state_dict(),
            **self._logs.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        print(f"Continuing from step {(steps := state['loop']['steps']):,}...", flush=True)
        self._launch_number = state["sitting"] + 1
        self._evaluation_is_due = state["evaluation_is_due"]
        self._saved_logs = {"steps": steps, "logs": state["logs"], "tables": state["tables"]}
        self._metrics.load_state_dict(state["metrics"])
        self._policies.load_state_dict(state["policies"])
        self._checkpoint.load_replay(state, self._stop.check)
        if not loop_state.restore(self._loop, state["loop"], self._stop.check):
            print(
                "Note: the environments did not repeat their episodes under the same seeds and "
                "actions. The unfinished episodes are truncated, and all else carries over."
            )
        self._load_agent_and_callbacks(state)

    def execute(self) -> dict[str, Any]:
        """Returns the summary."""
        loop, config = self._loop, self._config
        print(opening_lines(loop, self._path), flush=True)
        self._write_summary("running")  # first, since it is what marks the folder as a run
        run_dir.write_config(self._folder, config)
        own_code.keep_copy(self._folder, config, loop.steps, self._callbacks)
        self._logs = Logs(self._folder, config, self._launch_number, self._saved_logs)
        self._progress = Progress(config.steps, loop.steps)
        try:
            self._train()
        except (Stopped, OutOfMemory):
            self._end("interrupted")
            raise
        except (Exception, SystemExit) as error:
            cause = str(error) or type(error).__name__
            if isinstance(error, SystemExit):
                cause = f"sys.exit({error.code!r}) was called"
            with suppress(OSError):  # a full disk fails this too
                self._end("failed", error=cause)
            raise
        return self._end("finished")

    def close(self) -> None:
        self._checkpoint.close()

    def _callback_states(self) -> dict[str, Any]:
        return {name: encode(each.state_dict(), name) for name, each in self._callbacks.items()}

    def _load_agent_and_callbacks(self, state: Mapping[str, Any]) -> None:
        """The agent is loaded before the callbacks, which may read it, and again after them.

        Only then may it have the layers that a callback puts back in its `load_state_dict`.
        """
        agent, user = self._loop.agent, self._loop.agent.user
        self._hooks.stopped_short_of_steps = state["metrics"]["stopped_short_of_steps"]
        user.take_logged()  # drops what `on_start` has logged, which the first launch counted
        for name, (total, count) in state["metrics"]["logged"].items():
            user.log(name, total, count)
        with suppress(UserError) if user.has_access else nullcontext():
            loop_state.restore_agent(agent, state["loop"]["agent"])
        for name, callback in self._callbacks.items():
            if saved := state["callbacks"].get(name):  # a watcher may be new to the run
                user.call(callback, "load_state_dict", decode(saved, agent.device))
        self._network.load_state_dict(state)
        if user.has_access:
            loop_state.restore_agent(agent, state["loop"]["agent"])

    def _train(self) -> None:
        loop, config = self._loop, self._config
        if config.offline.source:
            self._checkpoint.keep_up()
        self._save()
        try:
            if self._evaluation_is_due:
                with self._generator_lock:
                    self._evaluate()
            while loop.steps < config.steps and not self._hooks.is_stopped:
                self._stop.check()
                with self._generator_lock:
                    self._step()
                check_memory(loop)
            last_eval = self._policies.last_eval
            with self._generator_lock:
                self._log()
                self._save()
                if not last_eval or last_eval["step"] < loop.steps:
                    self._evaluate()
        except (Stopped, OutOfMemory):
            self._save()
            raise

    def _step(self) -> None:
        loop, config = self._loop, self._config
        try:
            episodes = loop.step()
        except BadValue as error:
            raise BadValue(
                f"At step {loop.steps:,} of training: {error} The last save is kept, and the same "
                "command continues from it."
            ) from None
        if loop.agent.device.type != "cuda" or loop.passed_multiple_of(_CUDA_CHECK_STEPS):
            self._check_loss()
        self._metrics.add_episodes(episodes)
        self._logs.log_episodes(episodes, loop.steps, loop.stopwatch.elapsed_seconds)
        if config.agent.has_target:  # a rollout is small enough to write whole at each save
            with loop.stopwatch("save"):
                self._checkpoint.keep_up()
        self._hooks.on_episodes(episodes, loop.stopwatch.elapsed_seconds)
        self._hooks.call("on_step")
        self._network.watch_hooks()

        if loop.passed_multiple_of(config.log.every_steps):
            self._log()
            self._write_summary("running")
        if (period := config.checkpoint.keep_every_steps) and loop.passed_multiple_of(period):
            self._check_loss()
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

    def _check_loss(self) -> None:
        if not all(map(math.isfinite, self._loop.loss_and_q_sums.tolist())):
            raise self._divergence()

    def _log(self) -> None:
        self._check_loss()
        if scalars := self._metrics.scalars() | self._loop.agent.user.take_logged():
            self._logs.log_metrics(scalars, self._loop.steps)
            self._hooks.call("on_log", scalars)

    def _save(self) -> None:
        self._check_loss()
        with self._loop.stopwatch("save"):
            if not all(weight.isfinite().all() for weight in self._network.weights().values()):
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
            result = self._policies.evaluate(on_step=self._stop.check)
        if clip:
            self._logs.log_clip(clip, steps)
        self._logs.log_evaluation(result, self._loop.stopwatch.elapsed_seconds)
        self._hooks.call("on_evaluation", result)
        if self._hooks.is_stopped or steps >= self._config.steps:
            self._log()  # what the hooks have just logged would have no later line
        self._evaluation_is_due = False
        self._save()
        self._write_summary("running")
        self._progress.pause(time.monotonic() - started)
        kept = f", saved as {run_dir.BEST_POLICY}" if result is self._policies.best_eval else ""
        episodes = self._config.eval.episodes
        self._progress.say(f"Evaluation score {result['mean']:.1f} over {episodes} episodes{kept}")

    def _clip(self) -> bytes | None:
        config = self._config
        try:
            from dqn.evaluation.video import video

            with self._policies.playing() as policy:
                return video.clip(policy, config.seed, config.log.clip_seconds, self._stop.check)
        except Exception as error:  # whatever the encoder or a renderer does, the run matters more
            self._progress.say(f"Note: no clip was logged: {error}")
            return None

    def _end(self, status: str, **details: str) -> dict[str, Any]:
        loop, folder = self._loop, self._folder
        self._logs.close()
        summary = self._write_summary(status, **details)  # before any printing, which may block
        self._progress.show(loop.steps, loop.epsilon, self._metrics.recent_score)
        self._progress.close()
        elapsed = tqdm.format_interval(loop.stopwatch.elapsed_seconds)
        advice = " It is saved, and the same command continues it." * (status == "interrupted")
        place = f"The run is in {folder.path}"
        if folder.has_moved:
            place = f"The folder {folder.path} was moved. Give its new place as run_dir."
        print(
            f"{status.capitalize()} at step {loop.steps:,} after {elapsed}.{advice} {place}",
            flush=True,
        )
        with self._generator_lock:
            self._hooks.call("on_end", summary)
        return summary

    def _write_summary(self, status: str, **details: str) -> dict[str, Any]:
        scores = {"last_eval": self._policies.last_eval, "best_eval": self._policies.best_eval}
        totals = self._metrics.totals() | {"stopped_early": self._hooks.is_stopped}
        summary = {"status": status, **details, **totals, **scores, **self._origin}
        run_dir.write_summary(self._folder, summary)
        return {"format_version": run_dir.FORMAT_VERSION, **summary}

    def _divergence(self) -> UserError:
        return UserError(
            f"Training diverged by step {self._loop.steps:,}: the loss or the weights are no "
            "longer finite. The last good state and policies are kept. "
            f"Try a value below optimizer.lr={self._config.optimizer.lr}, or scale down any large "
            "rewards or observations."
        )
