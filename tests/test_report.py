"""The report: finding and grouping runs, what it flags, and what it writes."""

import base64
import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dqn import baselines
from dqn.config.validation import override
from dqn.errors import UserError
from dqn.reporting import figures, output
from dqn.reporting.build import build_report
from dqn.reporting.latex import latex_tables
from dqn.reporting.results import of_group
from dqn.reporting.tables import tabulate, to_csv
from dqn.storage import run_dir
from tests.helpers import contents, train
from tests.processes import posix_only
from tests.support.reports import (
    STEPS,
    flags,
    make_run,
    settings,
    study,
    write_config,
)

ROOT = Path(__file__).parent.parent
NO_TRAINING_GAMES = ()


def labels(runs):
    return [group.label for group in study(runs).groups]


def table(runs, name, **changes):
    return tabulate(study(runs, **changes))[name]


def drawn(runs, name, **changes):
    return dict(figures.plot(study(runs, **changes)))[name]


def command(cwd, *arguments):
    return subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "dqn.report", *arguments],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
def test_the_command_reports_on_real_runs_without_torch(tmp_path):
    evaluated = ("eval.episodes=1", "eval.every_steps=200", "env.max_episode_frames=200")
    summary = train(tmp_path / "runs/a", *evaluated)
    other = shutil.copytree(tmp_path / "runs/a", tmp_path / "runs/deep/b")
    write_config(override(run_dir.read_config(other), {"run_dir": other, "agent.double": True}))
    result = command(tmp_path, "reference=nature")
    assert result.returncode == 0, result.stderr[-2000:]
    assert "Found 2 runs of 1 game in 2 groups." in result.stdout
    assert not re.search(r"\| +torch$", result.stderr, re.MULTILINE)

    out = tmp_path / "report"
    with (out / "tables/final_scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["group"] for row in rows] == [
        "agent.double=false",
        "agent.double=true",
        "Nature DQN",
    ]
    assert float(rows[0]["mean"]) == summary["last_eval"]["mean"]
    page = (out / "index.html").read_text()
    embedded = re.findall(r'src="data:image/png;base64,(.*?)"', page)
    assert len(embedded) == page.count("src=") == 6
    assert set(map(base64.b64decode, embedded)) == {p.read_bytes() for p in out.glob("*/*.png")}
    links = re.findall(r'href="([^#].*?)"', page)
    assert sorted(out / link for link in links) == sorted(out.glob("*/*"))


@pytest.mark.slow
def test_a_mistake_gets_a_message_and_leaves_nothing(tmp_path):
    result = command(tmp_path, "reference=dopamine")
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert re.search("Error: reference=.*dopamine.*dqn_adam", result.stderr)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("runs", "out", "message"),
    [
        ("nowhere", "new", "runs=nowhere: there is no such folder"),
        (["runs", "mine"], "new", "runs=mine: there are no runs"),
        ("mine/index.html", "new", "this is a file"),
        ([], "new", "at least one folder"),
        ("runs", "mine/index.html", "mine/index.html is a file"),
        ("runs", "mine/index.html/deeper", "mine/index.html is a file"),
        ("runs", "runs/a", "out=runs/a: this is a run's folder"),
        ("runs", "mine", "would overwrite mine/index.html"),
        ("runs", "paper", "would overwrite paper/tables/runs.csv"),
    ],
)
def test_bad_places_are_refused_and_nothing_changes(tmp_path, monkeypatch, runs, out, message):
    monkeypatch.chdir(tmp_path)
    make_run(Path("runs/a"), evaluations=(), games=NO_TRAINING_GAMES)
    for file in (Path("mine/index.html"), Path("paper/tables/runs.csv")):
        file.parent.mkdir(parents=True)
        file.write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=message.replace("/", r"[/\\]")):
        build_report(settings(runs, out=out))
    assert contents(tmp_path) == before


def test_a_rerun_removes_its_own_stale_files_and_no_others(tmp_path):
    output.write(tmp_path, {"index.html": b"1", "figures/old.png": b"1"})
    (tmp_path / "figures/mine.png").write_bytes(b"mine")
    output.write(tmp_path, {"index.html": b"2"})
    assert [path.name for path in tmp_path.glob("figures/*")] == ["mine.png"]
    assert (tmp_path / "index.html").read_bytes() == b"2"


@posix_only
def test_each_run_is_found_once(tmp_path):
    run = make_run(tmp_path / "x/y/a")
    (tmp_path / "x/link").symlink_to(run)
    (tmp_path / "x/y/loop").symlink_to(tmp_path)
    assert len(table([tmp_path, run, tmp_path / "x"], "runs")) == len(table(run, "runs")) == 1


@posix_only
def test_a_link_to_nothing_is_listed_and_a_run_that_stopped_early_counts(tmp_path):
    (tmp_path / "scratch").symlink_to(tmp_path / "unmounted")
    last = {"step": 500, "mean": 7, "protocol": {"epsilon": 0.05, "max_episode_frames": 18_000}}
    make_run(tmp_path / "a", summary={"steps": 500, "stopped_early": True, "last_eval": last})
    early, link = table(tmp_path, "runs")
    assert (early["final"], link["note"]) == (7, "it is a link to nothing.")
    assert table(tmp_path, "curves") == []


def test_stray_files_hide_no_run(tmp_path):
    for name in (run_dir.CONFIG, run_dir.EPISODES):
        shutil.copy(make_run(tmp_path / name[0], seed=len(name)) / name, tmp_path)
    assert [row["status"] for row in table(tmp_path, "runs")] == ["finished"] * 2 + ["damaged"]


def test_a_setting_with_no_effect_is_no_difference(tmp_path):
    for seed, steps in enumerate([1500, 2000]):
        make_run(tmp_path / f"a{seed}", seed=seed, changes={"replay.beta_steps": steps})
    assert len(labels(tmp_path)) == 1
    for steps in (1500, 2000):
        make_run(
            tmp_path / str(steps), changes={"replay.beta_steps": steps, "replay.prioritized": True}
        )
    assert len(labels(tmp_path)) == 3
    assert labels(tmp_path)[0] == "recipe=nature"


def test_the_final_score_is_the_last_evaluation_and_kinds_stay_apart(tmp_path):
    make_run(tmp_path / "a", evaluations=(20, 4), games=[(100, 9), (950, -1), (1000, -3)])
    make_run(tmp_path / "b", evaluations=(10, 6), games=[(100, 9), (1000, -4)], seed=1)
    [row] = table(tmp_path, "final_scores")
    assert (row["seeds"], row["mean"], row["frames"]) == (2, 5, 4000)
    assert row["normalized"] == pytest.approx((5 + 20.7) / (14.6 + 20.7))
    [row] = table(tmp_path, "final_scores", scores="training", human="nature")
    assert (row["mean"], row["normalized"]) == (-3, pytest.approx((-3 + 20.7) / (9.3 + 20.7)))
    first = table(tmp_path, "curves")[0]
    assert (first["frames"], first["hours"], first["mean"]) == (2000, 0.5, 15)
    assert first["std"] == pytest.approx(50**0.5)


def test_a_run_with_no_evaluation_at_its_end_has_no_evaluation_score(tmp_path):
    (make_run(tmp_path / "never", evaluations=()) / run_dir.EVALUATIONS).unlink()
    extended = make_run(tmp_path / "extended", seed=1)
    write_config(override(run_dir.read_config(extended), {"steps": 2 * STEPS}))
    assert table(tmp_path, "final_scores") == []
    assert "2 runs finished with no final evaluation" in flags(tmp_path)["No final score"]


def test_intervals_are_the_same_every_time(tmp_path):
    for seed in range(8):
        make_run(tmp_path / str(seed), evaluations=[seed**0.5], seed=seed)
    first, second = (table(tmp_path, "aggregates") for _ in range(2))
    assert first == second
    assert all(row["low"] < row["value"] < row["high"] for row in first)


def test_a_single_seed_gets_no_interval_anywhere(tmp_path):
    make_run(tmp_path / "a")
    make_run(tmp_path / "b", changes={"agent.double": True})
    tables = tabulate(study(tmp_path))
    for name in ("final_scores", "aggregates", "profiles", "improvement"):
        assert {(row["low"], row["high"]) for row in tables[name]} == {(None, None)}
    assert {row["std"] for row in tables["curves"]} == {None}
    assert "Single seeds" in flags(tmp_path)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("variants", "expected"),
    [
        ([{}], ["recipe=nature"]),
        ([{}, {"choices": ["recipe=dopamine"]}], ["recipe=dopamine", "recipe=nature"]),
        ([{}, {"choices": ["preprocess=pillow"]}], ["preprocess=pillow", "preprocess=standard"]),
        (
            [{"changes": {"optimizer.lr": 1e-3}}, {"changes": {"optimizer.lr": 5e-5}}, {}],
            ["optimizer.lr=5e-05", "optimizer.lr=0.00025", "optimizer.lr=0.001"],
        ),
        (
            [{}, {"changes": {"agent.double": True}}, {"changes": {"network.dueling": True}}],
            ["recipe=nature", "agent.double=true", "network.dueling=true"],
        ),
        (
            [{"choices": ["recipe=dopamine"]}, {"changes": {"agent.double": True}}],
            ["recipe=dopamine", "recipe=nature agent.double=true"],
        ),
        (
            [{}, {"choices": ["recipe=vector", "game=CartPole-v1"]}],
            ["recipe=nature", "recipe=vector"],
        ),
    ],
)
def test_labels_name_what_differs(tmp_path, variants, expected):
    for index, variant in enumerate(variants):
        make_run(tmp_path / str(index), summary={"left_open": {"env.num_envs": "auto"}}, **variant)
    assert labels(tmp_path) == expected


def test_a_users_own_loss_is_compared_with_the_built_in_one(tmp_path):
    own = {"agent.custom_loss": {"_target_": "mine.loss", "caution": 0.1}}
    for name, changes in {"a": {}, "b": own}.items():
        make_run(tmp_path / name, changes=changes, summary={"left_open": {"env.num_envs": "auto"}})
    assert sorted(labels(tmp_path)) == [
        "agent.custom_loss._target_=mine.loss agent.custom_loss.caution=0.1",
        "recipe=nature",
    ]


def test_long_labels_are_cut_and_stay_distinct(tmp_path):
    make_run(tmp_path / "base")
    for index in (2, 3):
        keys = ("agent.n_step", "agent.batch_size", "agent.update_every_steps", "env.noop_max")
        make_run(tmp_path / str(index), changes=dict.fromkeys(keys, 2) | {"env.sticky": index / 10})
    _, first, second = labels(tmp_path)
    assert re.fullmatch(r"env.sticky=0.2 \S+ \S+ and 2 more", first)
    assert second.startswith("env.sticky=0.3 ")


def test_what_the_machine_chose_splits_no_group_and_what_the_user_chose_does(tmp_path):
    auto = {"left_open": {"env.num_envs": "auto"}}
    make_run(tmp_path / "a", summary=auto, threads=2)
    make_run(tmp_path / "given the same", seed=1, device="cuda", changes={"log.every_steps": 7})
    assert len(labels(tmp_path)) == 1
    make_run(tmp_path / "b", summary=auto, seed=2, changes={"env.num_envs": 64})
    assert labels(tmp_path) == ["env.num_envs=auto", "env.num_envs=16"]
    assert "env.num_envs was 16 or 64" in flags(tmp_path)["Machines chose differently"]


@pytest.mark.parametrize(
    ("changes", "title", "detail"),
    [
        ({"steps": 2000}, "Different budgets", "steps=2000: frames=8,000"),
        ({"preprocess.frame_skip": 2}, "Different budgets", "frames=2,000"),
        ({"eval.epsilon": 0.01}, "Different protocols", ": epsilon=0.01"),
        ({"eval.max_episode_frames": 99}, "Different protocols", "max_episode_frames=99"),
        ({"env.sticky": 0.25}, "Different protocols", "sticky=0.25"),
    ],
)
def test_unlike_runs_are_kept_apart_and_flagged(tmp_path, changes, title, detail):
    make_run(tmp_path / "a")
    make_run(tmp_path / "alike", changes={"agent.double": True})
    make_run(tmp_path / "never beside them", game="alien", steps=5, changes={"env.sticky": 0.5})
    assert title not in flags(tmp_path)
    make_run(tmp_path / "b", seed=1, changes=changes)
    assert len(labels(tmp_path)) == 4
    assert detail in flags(tmp_path)[title]


def test_evaluations_under_an_earlier_protocol_leave_the_curve(tmp_path):
    file = make_run(tmp_path / "a", evaluations=(7, 8)) / run_dir.EVALUATIONS
    file.write_text(file.read_text().replace(",0.05,", ",0.5,", 1))
    curve = [row["mean"] for row in table(tmp_path, "curves") if row["scores"] == "evaluation"]
    assert curve == [8]
    assert "Evaluation changed during a run" in flags(tmp_path)


def test_a_copy_is_no_second_seed_and_the_furthest_counts(tmp_path):
    make_run(tmp_path / "a backup", summary={"status": "running", "steps": 500})
    shutil.copytree(make_run(tmp_path / "b"), tmp_path / "c")
    assert [row["seeds"] for row in table(tmp_path, "final_scores")] == [1]
    statuses = {Path(row["run"]).name: row["status"] for row in table(tmp_path, "runs")}
    assert statuses == {"a backup": "repeated", "b": "finished", "c": "repeated"}


def test_unfinished_runs_are_listed_and_drawn_but_not_counted(tmp_path):
    make_run(tmp_path / "a", evaluations=(1, 2))
    make_run(tmp_path / "b", (50, 50), seed=1, summary={"status": "failed", "error": "Diverged."})
    running = make_run(tmp_path / "c", (60, 60), seed=2, summary={"status": "running"})
    with (running / run_dir.EPISODES).open("a") as file:
        file.write("1001,-")
    assert [row["mean"] for row in table(tmp_path, "final_scores")] == [2]
    assert "Diverged." in table(tmp_path, "runs")[1]["note"]
    assert "1 failed, 1 running" in flags(tmp_path)["Runs left out"]
    [axes] = drawn(tmp_path, "evaluation_curves").axes
    assert sorted(line.get_ydata()[-1] for line in axes.lines) == [2, 50, 60]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (run_dir.CONFIG, None),
        (run_dir.CONFIG, b"game: [pong"),
        (run_dir.SUMMARY, None),
        (run_dir.SUMMARY, b'{"format_ver'),
        (run_dir.SUMMARY, b'{"format_version": 1, "status": "finished"}'),
        (run_dir.SUMMARY, b'{"format_version": 99}'),
        (run_dir.SUMMARY, b'{"format_version": "one"}'),
        (run_dir.EPISODES, b"\xff\x00\n\xfe\n"),
        (run_dir.EPISODES, b"step,score,seconds\n1,nan,1\n"),
        (run_dir.EPISODES, b"step,score,seconds\n1\n2,2,2\n"),
        (run_dir.EVALUATIONS, b"a,b\n1,2\n"),
    ],
)
def test_a_damaged_run_is_listed_with_the_file_at_fault(tmp_path, name, content):
    make_run(tmp_path / "a")
    file = make_run(tmp_path / "b", seed=1) / name
    file.unlink() if content is None else file.write_bytes(content)
    good, bad = table(tmp_path, "runs")
    assert (good["status"], bad["status"]) == ("finished", "damaged")
    assert bad["note"].startswith(name)


def test_a_report_on_nothing_but_damage_says_so(tmp_path):
    (make_run(tmp_path / "a") / run_dir.SUMMARY).write_text(json.dumps([]))
    build_report(settings(tmp_path, out=tmp_path / "report", reference="rainbow"))
    assert "summary.json is damaged" in (tmp_path / "report/index.html").read_text()


def test_tables_saved_by_a_spreadsheet_read_the_same(tmp_path):
    run = make_run(tmp_path / "a")
    before = table(run, "curves")
    for file in run.glob("*.csv"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().strip().replace(b"\n", b"\r\n"))
    assert table(run, "curves") == before


def test_groups_are_compared_on_shared_games_and_a_trial_shrinks_no_study(tmp_path):
    for game in ("alien", "amidar", "boxing", "pong"):
        make_run(tmp_path / game, game=game)
    for game in ("alien", "boxing", "pong", "qbert"):
        make_run(tmp_path / f"{game}2", game=game, changes={"agent.double": True})
    make_run(tmp_path / "trial", changes={"agent.n_step": 3})
    make_run(tmp_path / "cart", choices=["recipe=vector", "game=CartPole-v1"])
    compared = [(each.games, len(each.aggregates)) for each in study(tmp_path).comparisons]
    assert compared == [(["alien", "boxing", "pong"], 2), (["pong"], 3)]
    [cart] = [row for row in table(tmp_path, "final_scores") if row["game"] == "CartPole-v1"]
    assert (cart["mean"], cart["normalized"]) == (2, None)
    assert "CartPole-v1" in flags(tmp_path)["No human score"]


def test_atari5_needs_its_five_games_and_a_reference_takes_none_away(tmp_path):
    for game in baselines.ATARI5_WEIGHTS:
        score = baselines.dopamine_curves("dqn_adam")[game].mean[-1]
        make_run(tmp_path / game, evaluations=[score], game=game)
    found = study(tmp_path, reference="nature")
    assert found.atari5["recipe=nature"].value == pytest.approx(0.88, abs=0.005)
    compared = [(len(each.games), list(each.aggregates)) for each in found.comparisons]
    assert compared == [(5, ["recipe=nature"]), (4, ["recipe=nature", "Nature DQN"])]
    shutil.rmtree(tmp_path / "phoenix")
    assert study(tmp_path).atari5 == {}


def test_a_reference_stands_only_beside_scores_of_its_kind(tmp_path):
    make_run(tmp_path / "a", steps=10_000_000, choices=["recipe=dopamine"])
    both = {"reference": ["nature", "dqn_adam"]}
    for scores, name, score in [
        ("evaluation", "Nature DQN", 18.9),
        ("training", "Dopamine DQN (Adam)", 18.11),  # at our 40M frames
    ]:
        _, row = table(tmp_path, "final_scores", scores=scores, **both)
        assert (row["group"], row["mean"]) == (name, score)
        figure = drawn(tmp_path, f"{scores}_curves", **both)
        assert [text.get_text() for text in figure.legends[0].texts] == ["recipe=dopamine", name]
        assert figure.axes[0].lines[-1].get_ydata()[-1] == score

    found = flags(tmp_path, **both)
    assert "differs from ours" not in found["Dopamine DQN (Adam)"]
    assert "scores=training" in found["Dopamine DQN (Adam)"]
    assert "Nature DQN: frames=200,000,000 sticky=0.0" in found["Nature DQN"]


def test_published_runs_get_every_statistic_and_a_published_curve_its_nearest_point(tmp_path):
    runs = baselines.atari100k_runs("spr")["pong"]
    make_run(tmp_path / "a", evaluations=[np.median(runs) + 1e-6], steps=1_500_000)
    both = {"reference": ["spr", "nnabla_dqn"]}
    _, spr, nnabla = table(tmp_path, "final_scores", **both)
    assert (spr["seeds"], spr["mean"]) == (100, pytest.approx(np.mean(runs)))
    assert (nnabla["frames"], nnabla["mean"]) == (6e6, pytest.approx(-8.8, abs=0.05))
    [pair] = table(tmp_path, "improvement", **both)
    assert ({pair["x"], pair["y"]}, pair["value"]) == ({"SPR", "recipe=nature"}, 0.5)
    build_report(settings(tmp_path, out=tmp_path / "report", **both))
    page = (tmp_path / "report/index.html").read_text()
    assert "Sony" in page
    assert "Dopamine" not in page


def test_a_papers_labels_steps_iqm_curve_gap_and_latex(tmp_path):
    for seed, last in enumerate([-20.7, -3.05, 14.6, 49.9]):  # 0, 0.5, 1 and 2 times human
        make_run(tmp_path / f"runs/{seed}", evaluations=(-20.7, last), seed=seed)
    paper = {"labels": "[Ours] & 5%_", "x": "steps"}
    points = [(row["steps"], row["value"]) for row in table(tmp_path, "iqm_curves", **paper)]
    assert points == [(500, 0), (1000, pytest.approx(0.75))]
    gap = next(row for row in table(tmp_path, "aggregates") if row["metric"] == "optimality_gap")
    assert gap["value"] == pytest.approx((1 + 0.5) / 4)
    [line] = drawn(tmp_path, "iqm_curves", **paper).axes[0].lines
    assert line.get_xdata().tolist() == [500, 1000]
    text = latex_tables(study(tmp_path, **paper))["aggregates"]
    assert re.search(r"\\midrule\n \{\[\}Ours\] \\& 5\\%\\_ & 87.5\\% \[.*& 75.0\\% \[", text)
    with pytest.raises(UserError, match="in this order:\n  recipe=nature"):
        study(tmp_path, labels=["a", "b"])


def test_games_with_no_human_score_are_scaled_by_their_range(tmp_path):
    for name, scores, changes in [("a", (100, 200), {}), ("b", (300, 500), {"agent.double": True})]:
        for seed, score in enumerate(scores):
            make_run(
                tmp_path / f"{name}{seed}", [score], changes=changes, seed=seed, game="CartPole-v1"
            )
    assert "human=range" in flags(tmp_path)["No human score"]
    rows = table(tmp_path, "aggregates", human="range")
    assert [row["value"] for row in rows if row["metric"] == "mean"] == [0.125, 0.75]


def test_a_metric_is_plotted_over_seeds(tmp_path):
    for seed in (0, 1):
        text = f"step,name,value\n500,my/loss,{seed}\n500,other,9\n1000,my/loss,{4 * seed}\n"
        (make_run(tmp_path / str(seed), seed=seed) / run_dir.METRICS).write_text(text)
    [line] = drawn(tmp_path, "metric_my_loss", metrics="my/loss").axes[0].lines
    assert line.get_xydata().tolist() == [[2000, 0.5], [4000, 2]]
    with pytest.raises(UserError, match="They have my/loss, other"):
        study(tmp_path, metrics="loss")


def test_of_two_equal_runs_the_one_with_a_watchers_metric_counts(tmp_path):
    make_run(tmp_path / "a")
    watched = make_run(tmp_path / "b", summary={"watchers": ["gap"]})
    (watched / run_dir.METRICS).write_text("step,name,value\n1000,gap,3\n")
    [line] = drawn(tmp_path, "metric_gap", metrics="gap").axes[0].lines
    assert line.get_xydata().tolist() == [[4000, 3]]


def test_against_hours_dopamine_is_not_drawn(tmp_path):
    make_run(tmp_path / "a", games=[(500, 1)], steps=10**6, summary={"seconds": 7200})
    by_hours = {"x": "hours", "reference": "rainbow"}
    [line] = drawn(tmp_path, "training_curves", **by_hours).axes[0].lines
    assert line.get_xdata()[-1] == 2
    assert "x=frames" in flags(tmp_path, **by_hours)["Dopamine Rainbow"]


@posix_only
def test_the_users_words_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_run(Path("=1+1/<b>run"), (-2, -3), NO_TRAINING_GAMES, game="mine:A-v0", recipe=r"<i>$\x$")
    build_report(settings("=1+1"))  # as mathematics, the label would fail to draw
    page = Path("report/index.html").read_text()
    assert "&lt;b&gt;run" in page
    assert "<b>run" not in page
    assert "<i>" not in page
    [row] = csv.DictReader(Path("report/tables/runs.csv").read_text().splitlines())
    assert (row["run"], row["final"]) == ("'=1+1/<b>run", "-3")
    assert to_csv([{"a": "-x", "b": "@x", "c": "+x", "d": -1}]).split()[1] == "'-x,'@x,'+x,-1"


def test_training_scores_carry_the_epsilon_that_a_short_run_had_reached(tmp_path):
    make_run(tmp_path / "a", changes={"replay.warmup_steps": 0, "exploration.decay_steps": 2000})
    [group] = study(tmp_path).groups
    assert of_group(group, "training").protocol.epsilon == pytest.approx(0.55, abs=1e-3)
