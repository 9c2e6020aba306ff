"""`scripts/reproduce cpu`: its runs, its published figures and its verdicts."""

import pytest
import torch

import dqn
from dqn import baselines
from dqn.errors import UserError
from scripts.cpu_table import curves
from scripts.cpu_table.__main__ import plan
from scripts.cpu_table.experiments import EXPERIMENTS
from scripts.cpu_table.first_weights import XavierConvolutions
from scripts.cpu_table.variants import OneShift, huber_loss
from tests.support.composing import composed
from tests.support.reports import make_run

NAMED = {experiment.name: experiment for experiment in EXPERIMENTS}
DOPAMINE, NATURE_HE = NAMED["dopamine"], NAMED["nature_he"]


def row(folder, name, game):
    header, _, *lines = (
        [cell.strip() for cell in line.split("|")] for line in curves.verdicts(folder).splitlines()
    )
    [cells] = [cells for cells in lines if cells[1:3] == [f"`{name}`", game]]
    return dict(zip(header, cells, strict=True))


def test_dopamines_two_batches_pool_as_their_ten_seeds_do():
    assert DOPAMINE.published_at_end("breakout") == pytest.approx((14.7, 0.7), abs=0.05)
    assert DOPAMINE.published_at_end("ms_pacman") == pytest.approx((1324, 127), abs=1)


def test_the_deviation_is_at_least_a_tenth_of_the_gain_over_random_play():
    assert DOPAMINE.band("breakout") == pytest.approx((14.71 - 2.602, 14.71 + 2.602))
    assert NATURE_HE.band("pong") == pytest.approx((-8.8 - 4.2, -8.8 + 4.2), abs=0.15)


def test_a_band_that_reaches_random_play_gives_no_verdict(tmp_path):
    for seed in range(3):
        (tmp_path / f"der-kung_fu_master-seed{seed}.csv").write_text("frames,score\n400000,6580\n")
    assert row(tmp_path, "der", "KungFuMaster")["Verdict"] == "none: the band reaches random play"


@pytest.mark.slow
def test_every_sweep_has_valid_settings():
    for experiment, (_, _, *arguments) in zip(EXPERIMENTS, plan([]), strict=True):
        config = composed(f"game={experiment.games[0]}", *arguments)
        assert 4 * config.steps == experiment.frames
        assert config.run_dir.name == f"{experiment.name}-{experiment.games[0]}-seed0"


def test_settings_pick_among_the_runs():
    picked = [sweep[:2] for sweep in plan(["game=Breakout", "seed=2"])]
    assert picked == [["game=breakout", "seed=2"]]
    assert [sweep[1] for sweep in plan(["only=pqn_partial,pqn"])] == ["seed=0", "seed=1"]
    with pytest.raises(UserError, match="no run with only=der game=Pong"):
        plan(["only=der", "game=Pong"])
    with pytest.raises(UserError, match="It has dopamine"):
        plan(["only=dre"])


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([9, 13, 15], "within"),
        ([8, 13, 15], "**below**"),
        ([17, 17, 18], "**above**"),
        ([99, 99], "none yet: 2 of 3 seeds run"),
    ],
)
def test_a_verdict_takes_the_last_million_frames_of_every_seed(tmp_path, scores, verdict):
    for seed, score in enumerate(scores):
        episodes = [(400_000, 1000), (500_000, 1000), (500_004, score - 1), (750_000, score + 1)]
        run = tmp_path / f"dopamine-breakout-seed{seed}"
        own = {"choices": ["recipe=dopamine"], "game": "breakout", "seed": seed}
        make_run(run, games=episodes, summary={"frames": 3_000_000}, **own)
        curves.add(run, DOPAMINE, tmp_path)
    cells = row(tmp_path, "dopamine", "Breakout")
    assert cells["Each seed"] == "; ".join(f"{score}.0" for score in scores)
    assert cells["Verdict"] == verdict


@pytest.mark.parametrize(("score", "verdict"), [(17.9, "none yet: unfinished"), (18, "within")])
def test_a_growing_run_has_no_verdict_before_its_end_or_its_goal(tmp_path, score, verdict):
    assert row(tmp_path, "default", "Pong")["Verdict"] == "not run"
    run = make_run(tmp_path / "run", (-20, score), steps=3_000_000, summary={"status": "running"})
    curves.add(run, NAMED["default"], tmp_path)
    cells = row(tmp_path, "default", "Pong")
    assert (cells["Frames"], cells["Each seed"]) == ("12M of 60M", f"{score:.1f} (one seed)")
    assert cells["Verdict"] == verdict
    with pytest.raises(UserError, match="pqn_short has no run with game=pong seed=0 recipe=nature"):
        curves.add(run, NAMED["pqn_short"], tmp_path)


def test_the_variants_shift_a_whole_minibatch_alike_and_clip_errors_at_delta():
    torch.manual_seed(0)
    stacks = torch.rand(1, 4, 84, 84).expand(8, -1, -1, -1)
    shifted = OneShift(intensity=0)(stacks)
    assert (shifted == shifted[0]).all()
    assert not torch.equal(shifted, stacks)
    assert len(OneShift()(stacks).mean(dim=(1, 2, 3)).unique()) > 4  # each has its own brightness
    q_values, actions = torch.tensor([[9, 0.25], [2.0, 9]]), torch.tensor([1, 0])
    assert huber_loss(q_values, actions, torch.zeros(2), 0.5).tolist() == [1 / 32, 0.875]


def test_a_seed_is_placed_among_the_published_runs(tmp_path):
    runs = sorted(baselines.atari100k_runs("drq_eps")["assault"])
    for seed, score in enumerate([runs[0] - 1, (runs[29] + runs[30]) / 2]):
        (tmp_path / f"drq-assault-seed{seed}.csv").write_text(f"frames,score\n400000,{score}\n")
    assert row(tmp_path, "drq", "Assault")["Percentiles"] == "0; 30"


@pytest.mark.slow
def test_rainbows_runs_start_from_nnablas_weights(tmp_path):
    seen = []

    class Watching(XavierConvolutions):
        def on_step(self, trainer):
            seen.extend(each.state_dict() for each in (trainer.agent.online, trainer.agent.target))
            trainer.stop()

    settings = {"run_dir": tmp_path, "env.num_envs": 1, "eval.episodes": 0, "steps": 30_000}
    dqn.Trainer("Breakout", "rainbow", settings, [Watching()]).fit()
    online, target = seen
    torch.testing.assert_close(online, target, rtol=0, atol=0)
    largest = [each.abs().max().item() for name, each in online.items() if "sigma" not in name]
    xavier = [(6 / (taps * maps)) ** 0.5 for taps, maps in [(64, 4 + 32), (16, 96), (9, 128)]]
    expected = [xavier[0], 0, xavier[1], 0, xavier[2], 0, 3136**-0.5]
    assert largest[:7] == pytest.approx(expected, rel=0.01)
