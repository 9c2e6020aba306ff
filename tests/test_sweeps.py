"""Real sweeps, on Hydra's own launchers."""

import gc
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import hydra
import optuna
import psutil
import pytest
import torch
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode

from dqn.cli.compose import compose_request
from dqn.config.games import identify
from dqn.config.hydra_calls import own_hydra
from dqn.errors import UserError
from dqn.storage.run_dir import read_summary
from dqn.sweeping import resources, table
from dqn.sweeping.defaults import apply_defaults
from dqn.sweeping.game_sets import GAME_SETS, expand_game_sets
from dqn.sweeping.job import Record
from dqn.sweeping.planning import Planner
from dqn.system import devices, job_resources
from dqn.system.job_resources import JobResources
from dqn.training import build
from dqn.training.checkpoint import read_state
from tests.helpers import settings, train
from tests.processes import ROOT, command, fresh_command, posix_only
from tests.support.composing import composed
from tests.support.resuming import record
from tests.support.sweeps import SMALL, assert_ended, rows, wait_for_training

JOBLIB = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
MULTIRUN = RunMode.MULTIRUN


@contextmanager
def planner_of(sweep):
    with own_hydra():
        loader = GlobalHydra.instance().config_loader()
        yield Planner(loader.load_configuration("train", sweep.split(), MULTIRUN), loader)


def start(folder, *arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "dqn.train", "-m", *SMALL, *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


@pytest.mark.slow
def test_a_job_fails_alone_and_a_rerun_skips_what_is_finished(tmp_path):
    arguments = ("dqn.train", "-m", *SMALL, "steps=1600", "optimizer.lr=-1,1e30,1e-3", *JOBLIB)
    result = command(tmp_path, *arguments)
    assert (result.returncode, result.stderr) == (1, "Error: 2 of 3 jobs did not finish.\n")
    good, diverged = (
        "runs/cartpole-v1-vector-seed0",
        "runs/cartpole-v1-vector-seed0-optimizer.lr_1e30",
    )
    assert rows(result.stdout) == {
        "optimizer.lr=-1": ("failed", "-", "-"),
        "optimizer.lr=1e+30": ("failed", "-", diverged),
        "optimizer.lr=0.001": (
            "finished",
            f"{read_summary(tmp_path / good)['last_eval']['mean']:.2f}",
            good,
        ),
    }
    assert "diverged" in read_summary(tmp_path / diverged)["error"]
    assert result.stdout.index("greater than 0") < result.stdout.index("Training CartPole")
    assert "python -m dqn.report runs=runs out=report" in result.stdout
    train(tmp_path / "alone", "steps=1600", base=SMALL)
    assert record(tmp_path / good) == record(tmp_path / "alone")

    again = command(tmp_path, "dqn.train", "-m", *SMALL, "steps=1600", "seed=0")
    assert (again.returncode, again.stderr) == (0, "")
    assert f"{good} is already finished, at step 1,600" in again.stdout


@pytest.mark.slow
def test_jobs_that_differ_only_in_steps_are_told_apart_as_the_refusal_advises(tmp_path):
    arguments = ("dqn.train", "-m", *SMALL, "steps=16,32")
    advice = command(tmp_path, *arguments).stderr.split("'")[1]
    folders = [
        row[2] for row in rows(command(tmp_path, *arguments, advice, *JOBLIB).stdout).values()
    ]
    assert [read_summary(tmp_path / folder)["steps"] for folder in folders] == [16, 32]


@pytest.mark.slow
def test_ctrl_c_saves_every_running_job_and_the_same_command_continues(tmp_path):
    process = start(tmp_path, "steps=1e9", "seed=0,1,2", *JOBLIB)
    wait_for_training(process, tmp_path / "runs", 2)
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "Traceback" not in output
    assert [row[0] for row in rows(output).values()] == ["interrupted"] * 2 + ["not started"]
    assert_ended(family)
    saved = [read_state(run)["loop"]["steps"] for run in sorted(tmp_path.glob("runs/cart*"))]
    assert min(saved) > 0

    arguments = (f"steps={max(saved) + 16}", "seed=0,1", *JOBLIB)
    again = command(tmp_path, "dqn.train", "-m", *SMALL, *arguments)
    assert again.returncode == 0
    for seed, steps in enumerate(saved):
        assert f"[seed={seed}] Continuing from step {steps:,}" in again.stdout


@pytest.mark.slow
def test_a_job_that_is_killed_takes_no_other_with_it(tmp_path):
    process = start(tmp_path, "steps=1e9", "seed=0,1", *JOBLIB)
    wait_for_training(process, tmp_path / "runs", 2)
    family = psutil.Process(process.pid).children(recursive=True)
    victim, survivor = (each for each in family if "dqn.sweeping.child" in each.cmdline())
    victim.kill()
    assert any("Error: killed by SIGKILL" in line for line in process.stdout)
    assert survivor.is_running()
    process.terminate()  # the command alone, not its group
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 143
    for status, _, folder in rows(output).values():
        assert read_summary(tmp_path / folder)["status"] == status
    assert {row[0] for row in rows(output).values()} == {"failed", "interrupted"}


@pytest.mark.slow
def test_at_submitits_time_limit_a_job_saves_is_requeued_and_continues_exactly(tmp_path):
    # The warning comes 30 s before the limit. The environment holds the first launch until then.
    game = ("game=tests.toys:WaitingLanes-v0", "steps=1600")
    limit = ("hydra/launcher=submitit_local", "hydra.launcher.timeout_min=1")
    (tmp_path / "hold").touch()
    process = start(tmp_path, *game, *limit)
    deadline = time.monotonic() + 120
    while not any("Requeued" in log.read_text() for log in tmp_path.glob("runs/.sweeps/**/*.out")):
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.2)
    (tmp_path / "hold").unlink()
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0, output
    [log], [run] = tmp_path.glob("runs/.sweeps/**/*.out"), tmp_path.glob("runs/tests*")
    stopped_at = log.read_text().partition("Interrupted at step ")[2].split()[0]
    assert f"Continuing from step {stopped_at}..." in log.read_text()
    assert stopped_at != "0"
    train(tmp_path / "whole", *game, base=SMALL)
    assert record(run) == record(tmp_path / "whole")


@pytest.mark.slow
def test_a_job_that_submitit_loses_fails_alone(tmp_path):
    (tmp_path / "hold").touch()
    game = ("game=tests.toys:WaitingLanes-v0", "steps=1200")
    process = start(tmp_path, *game, "seed=0,1", "hydra/launcher=submitit_local")
    wait_for_training(process, tmp_path / "runs", 2)
    first = min(psutil.Process(process.pid).children(), key=lambda controller: controller.pid)
    for each in [first, *first.children(recursive=True)]:
        each.kill()
    (tmp_path / "hold").unlink()
    output, _ = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in output) == (1, False)
    assert [row[0] for row in rows(output).values()] == ["failed", "finished"]


@pytest.mark.slow
def test_a_search_survives_divergence_and_interruption(tmp_path):
    search = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "hydra.sweeper.sampler.seed=0")
    search += ("steps=1600", "optimizer.lr=choice(1e30,1e-3)", "run_dir=runs/cart${optimizer.lr}")
    (tmp_path / "hold").touch()
    process = start(tmp_path, "game=tests.toys:WaitingLanes-v0", *search)
    wait_for_training(process, tmp_path / "runs", 1)
    process.send_signal(signal.SIGINT)
    assert [row[0] for row in rows(process.communicate()[0]).values()] == ["interrupted"]
    (tmp_path / "hold").unlink()

    for trials_left in (3, 0):
        process = start(tmp_path, "game=tests.toys:WaitingLanes-v0", *search)
        output, _ = process.communicate(timeout=120)
        assert process.returncode == 0, output
        assert output.count("  runs/cart") == trials_left
        assert ("Continuing from step" in output) == ("diverged" in output) == bool(trials_left)
        score = read_summary(tmp_path / "runs/cart0.001")["last_eval"]["mean"]
        assert f"scores {score:.2f}, with optimizer.lr=0.001" in output
    [study] = optuna.get_all_study_summaries(f"sqlite:///{tmp_path}/runs/studies.db")
    assert (study.direction.name, study.n_trials) == ("MAXIMIZE", 4)


@pytest.mark.slow
def test_a_trial_drawn_twice_at_once_is_trained_once(tmp_path):
    search = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "agent.n_step=range(3,3)")
    result = command(tmp_path, "dqn.train", "-m", *SMALL, *JOBLIB, *search, "steps=320")
    assert result.returncode == 0, result.stdout
    assert result.stdout.count("already finished") == 1
    assert "failed" not in result.stdout
    [best] = tmp_path.glob("runs/.sweeps/*/optimization_results.yaml")
    assert "best_params:\n  agent.n_step: 3" in best.read_text()


OTHER_LAUNCHER = """
from hydra._internal.core_plugins.basic_launcher import BasicLauncher

class Other(BasicLauncher):
    def launch(self, *arguments, **keywords):
        jobs = super().launch(*arguments, **keywords)
        print("returned", [job.return_value for job in jobs])
        return jobs
"""


@pytest.mark.slow
def test_another_launcher_runs_the_jobs_itself_and_gets_their_scores(tmp_path):
    (tmp_path / "hydra_plugins").mkdir()
    (tmp_path / "hydra_plugins/other.py").write_text(OTHER_LAUNCHER)
    other = "hydra.launcher._target_=hydra_plugins.other.Other"
    result = fresh_command(tmp_path, "dqn.train", "-m", *SMALL, "steps=320", "seed=0,1", other)
    scores = [read_summary(run)["last_eval"]["mean"] for run in sorted(tmp_path.glob("runs/c*"))]
    assert len(scores) == 2 and f"returned {scores}" in result.stdout, result.stderr


@pytest.mark.slow
def test_a_continued_search_with_a_seed_draws_new_trials(tmp_path):
    search = (
        "hydra/sweeper=optuna",
        "hydra.sweeper.sampler.seed=0",
        "optimizer.lr=interval(-2,-1)",
    )
    for trials in (1, 2):
        command(tmp_path, "dqn.train", "-m", *SMALL, *search, f"hydra.sweeper.n_trials={trials}")
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/runs/studies.db")
    assert len({trial.params["optimizer.lr"] for trial in study.trials}) == 2
    assert study.study_name == "cartpole-v1-vector-49f01cfb"  # as in the first release


@pytest.mark.slow
def test_the_grid_sampler_tries_each_point_once(tmp_path):
    search = ("hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "optimizer.lr=-1,-2")
    result = command(tmp_path, "dqn.train", "-m", *SMALL, *search, "agent.n_step=range(1,3)")
    assert result.stderr == "Error: No trial gave a score.\n"
    assert len(rows(result.stdout)) == result.stdout.count("] Error: ") == 4


@pytest.mark.slow
def test_a_job_gets_hydras_env_set_and_a_bug_in_it_is_named(tmp_path):
    (tmp_path / "mine.py").write_text("import os\ndef Bad(): raise KeyError(os.environ['WORD'])")
    own = ("+callbacks.bad._target_=mine.Bad", "+hydra.job.env_set.WORD=given")
    result = command(tmp_path, "dqn.train", "-m", *SMALL, *own)
    assert result.returncode == 1
    assert "given" in result.stdout.partition("[job] failed: ")[2].splitlines()[0]


@pytest.mark.parametrize(
    "sweep",
    [
        "game=Pong,CartPole-v1 seed=0,1 run_dir=${game}${seed} +hydra.job.env_set.SEED=${seed}",
        "game=Pong seed=0,1 hydra.job.name=${seed} +hydra.job.env_set.SEED=${hydra.job.name}",
        "game=Pong optimizer.name=adam,rmsprop recipe=nature,quick preprocess.size=[40,50],64",
        "game=Pong network.custom={_target_:a.B},null seed=0,1",
    ],
)
@pytest.mark.slow_after(1)
def test_jobs_that_share_a_composition_get_the_settings_that_they_would_alone(sweep):
    with planner_of(sweep) as planner:
        jobs = planner.grid()
    for job in jobs:
        fixed = [f"{key}={value}" for key, value in planner.fixed.items()]
        assert job.request == compose_request([*fixed, *job.label.split()])
        assert job.environment in ({}, {"SEED": str(job.request.config.seed)})


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("run_dir=r${hydra:job.num} seed=5,6", ["r0", "r1"]),
        ("run_dir=a,r${hydra:job.num}", ["a", "r1"]),
        ("run_dir=${hydra:runtime.choices.recipe} recipe=quick,double", ["quick", "double"]),
        (
            "run_dir=${hydra:runtime.output_dir} hydra.sweep.dir=out seed=5,6 "
            "hydra.sweep.subdir=${hydra.job.num}-${seed}",
            ["out/0-5", "out/1-6"],
        ),
    ],
)
@pytest.mark.slow_after(1)
def test_a_jobs_settings_can_use_hydras_values_for_that_job(folders, expected):
    with planner_of(f"game=Pong {folders}") as planner:
        assert [job.run_dir.as_posix() for job in planner.grid()] == expected


def test_jobs_share_the_sweeps_folder_which_is_named_by_the_time():
    with planner_of("game=Pong seed=5,6 run_dir=${hydra:sweep.dir}/${seed}") as planner:
        folders = [job.run_dir.parent.as_posix() for job in planner.grid()]
    assert folders == [planner.master.hydra.sweep.dir] * 2


def test_env_set_can_use_the_jobs_number_and_overrides():
    with planner_of(
        "game=Pong seed=5,6 +hydra.job.env_set.RANK=${hydra:job.num} "
        "+hydra.job.env_set.NAME=${hydra.job.override_dirname}"
    ) as planner:
        jobs = planner.grid()
    assert [job.environment for job in jobs] == [
        {"RANK": "0", "NAME": "game=Pong,seed=5"},
        {"RANK": "1", "NAME": "game=Pong,seed=6"},
    ]


def test_a_trial_keeps_a_searched_value_that_the_first_job_did_not_have():
    fixed = ["game=Pong", "optimizer.name=adam"]
    with planner_of(" ".join([*fixed, "optimizer.eps=interval(1e-4,1e-2)"])) as planner:
        planner.job(fixed)
        trial = planner.job([*fixed, "optimizer.eps=0.004"])
    assert trial.request.config.optimizer.eps == 0.004


def test_the_sets_of_games():
    assert {name: len(set(map(identify, games))) for name, games in GAME_SETS.items()} == {
        f"atari{count}": count for count in (5, 26, 49, 57)
    }
    assert set(GAME_SETS["atari26"]) < set(GAME_SETS["atari49"]) < set(GAME_SETS["atari57"])
    assert expand_game_sets(["-m", "game=Qbert,Atari-5", "seed=1"]) == [
        "-m",
        "game=Qbert,BattleZone,DoubleDunk,NameThisGame,Phoenix",
        "seed=1",
    ]


@pytest.fixture
def as_job(monkeypatch, tmp_path):
    def become(jobs, slot):
        monkeypatch.setenv(
            "DQN_JOB_RESOURCES",
            JobResources(jobs, slot, str(tmp_path / "lock")).as_environment()["DQN_JOB_RESOURCES"],
        )

    return become


def test_jobs_share_the_cores_and_take_the_gpus_in_turn(monkeypatch, as_job):
    monkeypatch.setattr(job_resources, "usable_cores", lambda: 8)
    monkeypatch.setattr(devices, "_TORCH_THREADS", 8)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(devices, "_try_a_kernel", lambda device: None)
    shares = []
    for slot in range(3):
        as_job(3, slot)
        device = str(devices.pick_device("auto"))
        shares.append((job_resources.current_resources().cores, devices.auto_threads(), device))
    assert shares == [(3, 2, "cuda:0"), (3, 2, "cuda:1"), (2, 2, "cuda:0")]


@pytest.mark.slow
def test_a_jobs_memory_check_counts_the_replay_of_another(monkeypatch, as_job):
    floats = ("game=tests.toys:FloatLanes-v0", "replay.warmup_steps=0", "replay.capacity=28000")
    config = settings(*floats, "device=cpu", "env.num_envs=1")  # 430 MB
    as_job(2, 0)
    ceiling = psutil.Process().memory_info().rss + 1_250_000_000  # 500 MB are kept free
    monkeypatch.setattr(
        devices, "free_memory_bytes", lambda: ceiling - psutil.Process().memory_info().rss
    )
    first = build.build_loop(config)
    with pytest.raises(UserError, match="fewer than 2 jobs at once"):
        build.build_loop(config)
    del first
    gc.collect()
    build.build_loop(config)  # so it was the first job's replay that left no room


def hydra_settings(*overrides, name="train"):
    with hydra.initialize_config_module("dqn.conf", version_base="1.3"):
        master = hydra.compose(name, list(overrides), return_hydra_config=True)
        apply_defaults(master, GlobalHydra.instance().config_loader())
    return master.hydra


def launcher(*overrides):
    return hydra_settings(*overrides).launcher


def test_a_given_value_beats_our_default_even_where_it_is_the_plugins_own():
    sweeper = hydra_settings("hydra/sweeper=optuna", "hydra.sweeper.n_jobs=2").sweeper
    assert (sweeper.n_jobs, sweeper.direction) == (2, "maximize")

    store = ConfigStore.instance()
    store.store("site", {"defaults": ["submitit_slurm"], "timeout_min": 60}, "hydra/launcher")
    defaults = ["train", {"override hydra/launcher": "site"}, "_self_"]
    store.store("on_site", {"defaults": defaults, "hydra": {"launcher": {"gpus_per_node": None}}})
    slurm = hydra_settings(name="on_site").launcher
    assert (slurm.timeout_min, slurm.gpus_per_node, slurm.max_num_timeout) == (60, None, 100)


@pytest.mark.slow
def test_slurm_gets_one_array_and_its_refusal_is_a_message(tmp_path, monkeypatch):
    for name in ("srun", "sbatch"):
        (tmp_path / name).write_text(
            '#!/bin/sh\ncp "$1" sent.sh; echo no such partition >&2; exit 1'
        )
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    slurm = ("hydra/launcher=submitit_slurm", "hydra.launcher.partition=gpu")
    result = command(tmp_path, "dqn.train", "-m", *SMALL, "steps=16", "seed=0,1,2", *slurm)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "Error: submitit reports: no such partition" in result.stderr
    assert "scancel" not in result.stdout
    script = (tmp_path / "sent.sh").read_text()
    for part in ("array=0-2", "partition=gpu", "gpus-per-node=1", "time=30", "signal=USR2@120"):
        assert f"#SBATCH --{part}" in script


@posix_only
def test_slurm_is_asked_for_the_largest_replay_and_the_longest_run(monkeypatch):
    monkeypatch.setattr(resources, "likely_share", {"pong": 0.05, "zaxxon": 0.5}.get)
    jobs = [settings("game=Pong"), settings("game=Zaxxon", "steps=1e6")]
    for sweep, gigabytes, hours in [(jobs, 4 + 6, 7), (jobs[:1], 1 + 6, 7), (jobs[1:], 4 + 6, 0)]:
        resources.fit_launcher(slurm := launcher("hydra/launcher=submitit_slurm"), sweep, count=9)
        assert (slurm.mem_gb, slurm.timeout_min // 60) == (gigabytes, hours)
    assert "SRUN_CPUS_PER_TASK" in slurm.setup[0]


def test_joblib_runs_as_many_jobs_as_fit_in_memory(monkeypatch):
    monkeypatch.setattr(resources, "usable_cores", lambda: 16)
    monkeypatch.setattr(resources, "free_memory_bytes", lambda: 32 * 10**9)
    monkeypatch.setattr(resources, "likely_share", {"pong": 0.001, "zaxxon": 0.5}.get)
    for game, count, at_once in [("Zaxxon", 2, 2), ("Zaxxon", 99, 6), ("Pong", 99, 16)]:
        jobs = [settings(f"game={game}", "device=cpu")]
        assert resources.fit_launcher(launcher(JOBLIB[0]), jobs, count) == at_once


def test_joblib_runs_a_job_for_each_gpu_that_the_sweep_uses(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    for names, at_once in [("auto", 4), ("cuda:1", 1), ("cuda:1 cuda:3", 2), ("cuda:1 cuda", 4)]:
        jobs = [composed("game=Pong", f"device={name}") for name in names.split()]
        assert resources.fit_launcher(launcher(JOBLIB[0]), jobs, count=99) == at_once


@posix_only
def test_submitits_local_jobs_see_the_gpus(monkeypatch):
    local, job = launcher("hydra/launcher=submitit_local"), composed("game=Pong")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    resources.fit_launcher(local, [job], count=4)
    assert local.gpus_per_node == 2


@posix_only
def test_the_report_command_can_be_pasted_whatever_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "it's a=b/run").mkdir(parents=True)
    text = table.summary([Record("job", "finished", str(folder))], None)
    pasted = subprocess.check_output(
        f"printf '%s\\n' {text.partition('dqn.report ')[2]}", shell=True, text=True
    )
    assert pasted.splitlines() == ['runs="it\'s a=b"', "out=report"]


@pytest.mark.slow
def test_an_evaluation_from_before_an_extension_is_not_the_final_score(tmp_path):
    train(tmp_path / "run", "steps=320", base=SMALL)
    extension = ("steps=640", "eval.episodes=0", "run_dir=run")
    result = command(tmp_path, "dqn.train", "-m", *SMALL[:2], *extension)
    assert [row[:2] for row in rows(result.stdout).values()] == [("finished", "-")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("optimizer.lrr=choice(1,2)", "Error: There is no setting 'optimizer.lrr'"),
        ("optimizer.lr=choice(-1,-2)", "Error: No trial gave a score."),
    ],
)
def test_a_search_without_a_score_says_why(tmp_path, space, message):
    search = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=1", space)
    assert message in command(tmp_path, "dqn.train", "-m", *SMALL, *search).stderr


@pytest.mark.parametrize(
    ("given", "yielding"),
    [
        ("mem_per_cpu=2G", ["mem_gb"]),
        ("mem_per_gpu=2G", ["mem_gb"]),
        ("additional_parameters={gpus:1,cpus-per-task:4}", ["cpus_per_task", "gpus_per_node"]),
        ("cpus_per_gpu=4", ["cpus_per_task", "gpus_per_node"]),
        ("gres=gpu:a100:1", ["gpus_per_node"]),
        ("gres=scratch:10G", []),
    ],
)
@pytest.mark.slow_after(1)
def test_a_default_for_slurm_yields_to_its_rival(given, yielding):
    slurm = launcher("hydra/launcher=submitit_slurm", f"++hydra.launcher.{given}")
    assert [k for k in ("mem_gb", "cpus_per_task", "gpus_per_node") if slurm[k] is None] == yielding
    assert slurm.gpus_per_task == (1 if slurm.cpus_per_gpu else None)


@pytest.mark.parametrize(("cpus", "exported"), [("", "unset"), ("4", "4")])
@posix_only
def test_srun_is_told_of_cpus_only_where_slurm_gives_a_number(cpus, exported):
    defaults = yaml.safe_load((ROOT / "dqn/conf/plugins.yaml").read_bytes())
    [line] = defaults["hydra/launcher/submitit_slurm"]["setup"]
    script = f"SLURM_CPUS_PER_TASK={cpus}; {line}; echo ${{SRUN_CPUS_PER_TASK-unset}}"
    assert subprocess.check_output(["sh", "-c", script], text=True).strip() == exported
