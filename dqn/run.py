"""A training run: the loop, with logging, evaluation and saving between its turns."""

import time
from contextlib import closing
from typing import Any

import numpy as np
from tqdm import tqdm

from dqn import assembly, evaluation, games
from dqn.config import TrainConfig
from dqn.errors import UserError
from dqn.loop import TrainingLoop
from dqn.metrics import Metrics
from dqn.policy import Policy, PolicyInfo, Protocol
from dqn.progress import Progress
from dqn.run_folder import BEST_POLICY, LAST_POLICY, RunFolder, check_unused
from dqn.seeding import Stream


def train(config: TrainConfig) -> None:
    check_unused(config.run_dir)
    # Whatever can be refused is refused here, before there is a folder to leave behind.
    loop = assembly.build_loop(assembly.resolve(config))
    with closing(loop.envs):
        Run(loop).execute()


class Run:
    def __init__(self, loop: TrainingLoop) -> None:
        self._loop = loop
        self._config = loop.config
        self._folder = RunFolder(loop.config)
        print(_opening_line(loop), flush=True)
        if loop.config.steps <= loop.config.replay.warmup_steps:
            print(
                f"Note: the run ends within replay.warmup_steps={loop.config.replay.warmup_steps}, "
                "so it will learn nothing. Raise steps, or lower the warm-up."
            )
        if loop.envs.spaces.dtype == "float32" and loop.config.recipe != "vector":
            print(f"Note: recipe={loop.config.recipe} is made for Atari. Try recipe=vector.")
        self._metrics = Metrics(loop)
        self._progress = Progress(loop.config.steps)
        self._saved_at = time.monotonic()
        self._last_evaluation: dict[str, Any] | None = None
        self._best_evaluation: dict[str, Any] | None = None

    def execute(self) -> None:
        status = "failed"
        try:
            self._log("running")
            while self._loop.steps < self._config.steps:
                self._turn()
            status = "finished"
        except KeyboardInterrupt:
            status = "interrupted"
            self._save()
            raise
        finally:
            self._show_progress()
            self._progress.close()
            self._log(status)
            self._folder.close()
            elapsed = tqdm.format_interval(self._loop.stopwatch.elapsed_seconds)
            print(
                f"{status.capitalize()} at step {self._loop.steps:,} after {elapsed}. "
                f"The run is in {self._folder.path}"
            )

    def _turn(self) -> None:
        loop, config = self._loop, self._config
        episodes = loop.turn()
        self._metrics.add_episodes(episodes)
        self._folder.log_episodes(episodes, loop.steps, loop.stopwatch.elapsed_seconds)
        if not np.isfinite(loop.loss_and_q_sums).all():
            raise self._divergence()

        is_last = loop.steps >= config.steps
        evaluating = config.eval.episodes > 0 and (
            is_last or loop.passed_multiple_of(config.eval.every_steps)
        )
        save_is_due = time.monotonic() - self._saved_at >= config.checkpoint.every_seconds
        if is_last or evaluating or save_is_due:
            self._save()
        if evaluating:
            self._evaluate()
        if evaluating or loop.passed_multiple_of(config.log.every_steps):
            self._log("running")
        if self._progress.is_due():
            self._show_progress()

    def _save(self) -> None:
        with self._loop.stopwatch("save"):
            policy = self._policy()
            if not all(weight.isfinite().all() for weight in policy.network.parameters()):
                raise self._divergence()
            policy.save(self._folder.path / LAST_POLICY)
        self._saved_at = time.monotonic()

    def _evaluate(self) -> None:
        steps, started = self._loop.steps, time.monotonic()
        self._progress.say(f"Evaluating at step {steps:,}...")
        with self._loop.stopwatch("evaluate"):
            policy = self._policy()
            episodes = evaluation.play(
                policy,
                self._config.eval.episodes,
                seed=self._config.seed,
                stream=Stream.PERIODIC_EVALUATION,
                num_envs=evaluation.auto_num_envs(),
            )
        self._progress.pause(time.monotonic() - started)
        result = self._last_evaluation = {"step": steps, **evaluation.summarize(episodes)}
        self._folder.log_scalars({"eval/mean_score": result["mean"]}, steps)
        line = f"Evaluation score {result['mean']:.1f} over {len(episodes)} games"
        # A tie goes to the policy with more training behind it.
        if self._best_evaluation is None or result["mean"] >= self._best_evaluation["mean"]:
            policy.save(self._folder.path / BEST_POLICY)
            self._best_evaluation = result
            line += f", saved as {BEST_POLICY}"
        self._progress.say(line)

    def _log(self, status: str) -> None:
        self._folder.log_scalars(self._metrics.scalars(), self._loop.steps)
        evaluations = {"last_eval": self._last_evaluation, "best_eval": self._best_evaluation}
        self._folder.write_summary({"status": status, **self._metrics.totals(), **evaluations})

    def _show_progress(self) -> None:
        self._progress.show(self._loop.steps, self._loop.epsilon, self._metrics.recent_score)

    def _policy(self) -> Policy:
        config, agent = self._config, self._loop.agent
        protocol = Protocol(
            sticky=config.env.sticky,
            noop_max=config.env.noop_max,
            max_episode_frames=min(config.eval.max_episode_frames, config.env.max_episode_frames),
            epsilon=config.eval.epsilon,
        )
        info = PolicyInfo(
            game=config.game,
            spaces=self._loop.envs.spaces,
            steps=self._loop.steps,
            preprocess=config.preprocess,
            network=config.network,
            protocol=protocol,
        )
        return Policy(info, agent.online.state_dict(), agent.device)

    def _divergence(self) -> UserError:
        return UserError(
            f"Training diverged by step {self._loop.steps:,}: the loss or the weights are no "
            "longer finite. Policies saved earlier are kept. "
            f"Try a value below optimizer.lr={self._config.optimizer.lr}."
        )


def _opening_line(loop: TrainingLoop) -> str:
    config, replay = loop.config, loop.replay
    size = tqdm.format_sizeof(replay.nbytes, "B")
    place = "" if replay.device == loop.agent.device else " in host memory"
    return (
        f"Training {games.title(config.game)} with recipe {config.recipe}, seed {config.seed}: "
        f"{config.steps:,} steps in {config.env.num_envs} environments "
        f"(preprocess={config.preprocess.name}, on {loop.envs.description}), "
        f"learning on {config.device} in {config.precision}, with {size} of replay{place}. "
        f"Writing to {config.run_dir}"
    )
