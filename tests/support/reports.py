"""Made-up run folders, and what a report says of them."""

from contextlib import closing
from functools import cache

import numpy as np

from dqn.cli.compose import compose_settings
from dqn.config.validation import override, parse
from dqn.reporting.notices import notices
from dqn.reporting.settings import ReportConfig
from dqn.reporting.study import study_runs
from dqn.storage import run_dir
from dqn.storage.folder import Folder

STEPS = 1000


@cache
def recipe_settings(*choices):
    return compose_settings(["game=Pong", f"steps={STEPS}", *choices])


def write_config(config):
    with closing(Folder(config.run_dir)) as folder:
        run_dir.write_config(folder, config)


def make_run(
    path,
    evaluations=(1, 2),
    games=((500, -5), (1000, -3)),
    choices=(),
    changes=None,
    summary=None,
    **top_level,
):
    """A run's folder. `evaluations` are evenly spaced scores, and `games` are (step, score)."""
    values = {"run_dir": path, "env.num_envs": 16, "precision": "float32"}
    config = override(recipe_settings(*choices), values | top_level | (changes or {}))
    path.mkdir(parents=True)
    write_config(config)
    epsilon, cap = config.eval.epsilon, config.eval.max_episode_frames
    steps = np.linspace(0, config.steps, len(evaluations) + 1, dtype=int)[1:].tolist()
    rows = [
        f"{s},{m},10,0,{epsilon},{cap},{s * 3.6}\n" for s, m in zip(steps, evaluations, strict=True)
    ]
    header = "step,mean,episodes,timed_out,epsilon,max_episode_frames,seconds\n"
    (path / run_dir.EVALUATIONS).write_text(header + "".join(rows))
    rows = [f"{step},{score},100,0,0,{step * 3.6}\n" for step, score in games]
    header = "step,score,episode_steps,timed_out,env,seconds\n"
    (path / run_dir.EPISODES).write_text(header + "".join(rows))
    protocol = {"epsilon": epsilon, "max_episode_frames": cap}
    last = {"step": config.steps, "mean": evaluations[-1], "protocol": protocol} if steps else None
    usual = {
        "status": "finished",
        "steps": config.steps,
        "seconds": config.steps * 3.6,
        "last_eval": last,
        "best_eval": last and last | {"mean": max(evaluations)},
        "left_open": {},
        "hardware": {},
        "versions": {"dqn": "0.1.0"},
    }
    with closing(Folder(path)) as folder:
        run_dir.write_summary(folder, usual | (summary or {}))
    return path


def settings(runs, **changes):
    usual = {"out": "report", "scores": "evaluation", "x": "frames", "human": "atari57"}
    return parse(ReportConfig, {"runs": runs, "reference": [], **usual, **changes})


def study(runs, **changes):
    return study_runs(settings(runs, **changes))


def flags(runs, **changes):
    found = notices(study(runs, **changes))
    return {notice.title: "\n".join([notice.text, *notice.details]) for notice in found}
