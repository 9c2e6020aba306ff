"""`scripts/reproduce cpu`: its runs, its published figures and its verdicts."""

import pytest
import torch

import dqn
from dqn import baselines
from dqn.errors import UserError
from scripts.cpu_table import curves
from scripts.cpu_table.__main__ import plan
from scripts.cpu_table.experiments import EXPERIMENTS, published_at_end, published_band
from scripts.cpu_table.first_weights import XavierConvolutions
from tests.support.composing import composed
from tests.support.reports import make_run

DOPAMINE, NATURE_HE, *_ = EXPERIMENTS


def test_dopamines_two_batches_pool_as_their_ten_seeds_do():
    assert published_at_end(DOPAMINE, "breakout") == pytest.approx((14.7, 0.7), abs=0.05)
    assert published_at_end(DOPAMINE, "ms_pacman") == pytest.approx((1324, 127), abs=1)


def test_the_deviation_is_at_least_a_tenth_of_the_gain_over_random_play():
    assert published_band(DOPAMINE, "breakout") == pytest.approx((14.71 - 2.602, 14.71 + 2.602))
    assert published_band(NATURE_HE, "pong") == pytest.approx((-8.8 - 4.2, -8.8 + 4.2), abs=0.15)


def test_a_band_that_reaches_random_play_gives_no_verdict(tmp_path):
    for seed in range(3):
        (tmp_path / f"der-kung_fu_master-seed{seed}.csv").write_text("frames,score\n400000,6580\n")
    [row] = [line for line in curves.verdicts(tmp_path).splitlines() if "KungFu" in line]
    assert "none: the band reaches random play" in row


@pytest.mark.slow
def test_every_sweep_has_valid_settings():
    for experiment, (_, _, *arguments) in zip(EXPERIMENTS, plan([]), strict=True):
        config = composed(f"game={experiment.games[0]}", *arguments)
        assert 4 * config.steps == experiment.frames
        assert config.run_dir.name == f"{experiment.name}-{experiment.games[0]}-seed0"


def test_settings_pick_among_the_runs():
    picked = [sweep[:2] for sweep in plan(["game=Breakout", "seed=2"])]
    assert picked == [["game=breakout", "seed=2"]]
    with pytest.raises(UserError, match="only= takes dopamine"):
        plan(["only=der", "game=Pong"])


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([9, 13, 15], "within"),
        ([8, 13, 15], "**below**"),
        ([17, 17, 18], "**above**"),
        ([99, 99], "open: 2 of 3 seeds run"),
    ],
)
def test_a_verdict_takes_the_last_million_frames_of_every_seed(tmp_path, scores, verdict):
    for seed, score in enumerate(scores):
        episodes = [(400_000, 1000), (500_000, 1000), (500_004, score - 1), (750_000, score + 1)]
        run = tmp_path / f"dopamine-breakout-seed{seed}"
        make_run(run, games=episodes, summary={"frames": 3_000_000})
    curves.collect(tmp_path, tmp_path / "curves")
    cells = [
        cell.strip() for cell in curves.verdicts(tmp_path / "curves").splitlines()[2].split("|")
    ]
    assert (cells[4], cells[7]) == ("; ".join(f"{score}.0" for score in scores), verdict)


def test_a_seed_is_placed_among_the_published_runs(tmp_path):
    runs = sorted(baselines.atari100k_runs("drq_eps")["assault"])
    for seed, score in enumerate([runs[0] - 1, (runs[29] + runs[30]) / 2]):
        (tmp_path / f"drq-assault-seed{seed}.csv").write_text(f"frames,score\n400000,{score}\n")
    (row,) = curves.places(tmp_path).splitlines()[2:]
    assert row.split("|")[4].strip() == "0%; 30%"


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
