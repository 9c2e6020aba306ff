"""An Optuna study that the same command continues.

Hydra's sweeper reopens a stored study, but it would run all of `n_trials` again, and leave the
trials that were interrupted running for ever.
"""

import hashlib
import logging
import re
import warnings
from pathlib import Path

import optuna
from filelock import Timeout
from omegaconf import DictConfig
from optuna.trial import TrialState

from dqn.config.differences import is_result_independent
from dqn.config.settings import LATER_DEFAULTS, TrainConfig
from dqn.config.validation import dotted
from dqn.errors import UserError
from dqn.sweeping.planning import plan_job, sweep_overrides
from dqn.system.locks import hold_lock
from dqn.system.seeding import RngStream, draw_seed, generator

_INTERRUPTED = "dqn_interrupted"  # a study's attribute: the trials that were queued again
_SQLITE = "sqlite:///"


def check_search(master: DictConfig) -> TrainConfig:
    """Returns the settings that its trials have in common."""
    overrides = sweep_overrides(master)
    swept = [each.get_key_element() for each in overrides if each.is_sweep_override()]
    if not swept:
        raise UserError(
            "There is nothing to search. Add a range, such as "
            "'optimizer.lr=tag(log,interval(1e-5,1e-3))', or search=vector."
        )
    if neutral := [key for key in swept if is_result_independent(key)]:
        raise UserError(f"{neutral[0]} cannot be searched: it does not tell one run from another.")
    fixed = [str(each.input_line) for each in overrides if not each.is_sweep_override()]
    job = plan_job(master, ["game=Pong", *fixed] if "game" in swept else fixed)
    if job.config is None:
        raise UserError(job.refusal)
    if job.config.eval.episodes == 0:
        raise UserError("eval.episodes=0 leaves a search no score to maximise. Raise it.")
    run_dir = master._get_node("run_dir")
    if str(run_dir) != "auto" and "${" not in str(run_dir):
        raise UserError(
            f"run_dir={run_dir}: every trial would use this one folder. Leave it out, or put the "
            f"searched settings in it, as in: 'run_dir={run_dir}/${{{swept[0]}}}'"
        )
    return job.config


class Search:
    def __init__(self, master: DictConfig, common: TrainConfig) -> None:
        """Changes the sweeper's settings so that it runs only the trials that are left."""
        sweeper = master.hydra.sweeper
        optuna.logging.set_verbosity(logging.WARNING)
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        sweeper.study_name = sweeper.study_name or _study_name(master, common)
        self._place = f"{sweeper.study_name} in {sweeper.storage or 'memory'}"
        if str(sweeper.storage).startswith(_SQLITE):
            self._claim(Path(f"{sweeper.storage.removeprefix(_SQLITE)}.{sweeper.study_name}.lock"))
        self._study = study = optuna.create_study(
            sweeper.storage,
            study_name=sweeper.study_name,
            direction=getattr(sweeper.direction, "name", sweeper.direction),
            load_if_exists=True,
        )
        interrupted = study.user_attrs.get(_INTERRUPTED, [])
        for trial in study.get_trials(states=(TrialState.RUNNING,)):
            study.enqueue_trial(trial.params)  # the same settings find the same folder
            study.set_user_attr(_INTERRUPTED, interrupted := [*interrupted, trial.number])
            study.tell(trial.number, state=TrialState.FAIL)
        done = sum(trial.state.is_finished() for trial in study.trials) - len(interrupted)
        print(f"Study {self._place}: {done} of {sweeper.n_trials} trials are done.", flush=True)
        if not study.trials and sweeper.storage:
            names = (each.study_name for each in optuna.get_all_study_summaries(sweeper.storage))
            start = sweeper.study_name.rpartition("-")[0] + "-"
            if others := [
                each for each in names if each.startswith(start) and each != study.study_name
            ]:
                print(
                    f"Note: its settings or its recipe differ from those of {', '.join(others)}. "
                    "hydra.sweeper.study_name continues one of those."
                )
        if study.trials and sweeper.sampler.get("seed") is not None:
            # The study keeps no state of its sampler, which would make its first draws again.
            rng = generator(sweeper.sampler.seed, RngStream.SEARCH, len(study.trials))
            sweeper.sampler.seed = draw_seed(rng)
        sweeper.n_trials = max(0, sweeper.n_trials - done)

    def best(self) -> str | None:
        if not self._study.get_trials(states=(TrialState.COMPLETE,)):
            return None
        trial = self._study.best_trial
        settings = " ".join(f"{key}={value}" for key, value in trial.params.items())
        return f"The best trial of {self._place} scores {trial.value:.2f}, with {settings}"

    def _claim(self, lock_file: Path) -> None:
        """Or this command would take another's running trials for interrupted ones."""
        try:
            self._lock = hold_lock(lock_file, wait=False)
        except Timeout:
            raise UserError(
                f"The study {self._place} is in use by another command. Stop that one, or give "
                "another hydra.sweeper.study_name."
            ) from None


def _study_name(master: DictConfig, common: TrainConfig) -> str:
    """Another space, budget or evaluation is another study, since its scores mean another thing."""
    space = sorted(
        str(each.input_line) for each in sweep_overrides(master) if each.is_sweep_override()
    )
    fixed = {
        key: value
        for key, value in dotted(common).items()
        if key == "steps" or key.startswith("eval.") or not is_result_independent(key)
        if (key, value) not in LATER_DEFAULTS.items()  # or a stored study would lose its name
    }
    digest = hashlib.sha256(repr((space, sorted(fixed.items()))).encode()).hexdigest()[:8]
    return re.sub(r"[^\w.-]", "_", f"{common.game.lower()}-{common.recipe}-{digest}")
