import io
from dataclasses import replace
from itertools import pairwise

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dqn
from dqn.errors import UserError
from dqn.evaluation.rollouts import Player, play
from dqn.evaluation.video import video
from dqn.evaluation.video.panel import WIDTH_PIXELS
from dqn.evaluation.video.recorder import Recorder
from dqn.evaluation.video.renderings import as_screen
from dqn.preprocessing import frames as frames
from dqn.preprocessing import presets
from dqn.system.seeding import RngStream
from tests.helpers import train
from tests.support.policies import policy_with, twitchy
from tests.support.resuming import VECTORS


def records_of(policy):
    recorder = Recorder(policy)
    return list(recorder.records(Player(policy, 0, RngStream.EVALUATION, 0))), recorder.action_names


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["standard", "torch", "stochastic_skip", "sb3"])
def test_the_recorder_records_the_very_episode_that_is_scored_first(preset):
    policy = policy_with(epsilon=0.3, sticky=0.25, max_episode_frames=4000)
    policy.info = replace(policy.info, preprocess=presets.load(preset, size=36))
    policy.network = twitchy
    [game] = play(policy, 1, seed=0, stream=RngStream.EVALUATION, num_envs=1)
    records, names = records_of(policy)
    assert (records[-1].score, len(records), game.truncated) == (game.score, game.steps, False)
    assert names == ["NOOP", "FIRE", "RIGHT", "LEFT"]
    config = policy.info.preprocess
    for record, following in pairwise(records):
        screens = record.screens[-2:]
        pooled = np.maximum(*(map(frames.ale_grey, screens) if config.color == "ale" else screens))
        np.testing.assert_array_equal(frames.process(pooled, config, pooled), following.stack[-1])


@pytest.mark.slow
@pytest.mark.parametrize("show_agent", [False, True])
def test_an_mp4_is_h264_in_colour_at_true_speed(tmp_path, show_agent):
    policy = policy_with(max_episode_frames=120)
    assert video.record(policy, 0, tmp_path / "a.mp4", show_agent) == (0, 2.0)
    with av.open(tmp_path / "a.mp4") as file:
        [stream], seconds = file.streams, file.duration / av.time_base
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(stream)]
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt, seconds, len(frames)) == ("h264", "yuv420p", 2, 120)
    assert frames[0].shape == (420, 320 + show_agent * WIDTH_PIXELS, 3)
    screen = records_of(policy)[0][-1].screens[-1]
    assert np.abs(frames[-1][::2, :320:2].astype(int) - screen).mean() < 3


def test_a_gif_has_the_screens_own_colours_at_true_speed(tmp_path):
    policy = policy_with(max_episode_frames=120, epsilon=1)
    video.record(policy, 0, tmp_path / "a.gif", show_agent=False)
    with Image.open(tmp_path / "a.gif") as gif:
        frames = [
            (np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(gif)
        ]
    screens = [screen for record in records_of(policy)[0] for screen in record.screens]
    assert sum(milliseconds for _, milliseconds in frames) == 2000
    np.testing.assert_array_equal([frame[::2, ::2] for frame, _ in frames], screens[::3])


@pytest.mark.slow
@pytest.mark.parametrize("write", video.FORMATS.values())
def test_frames_are_encoded_as_they_come(write):
    file, rng, sizes = io.BytesIO(), np.random.default_rng(0), []

    def frames():
        for _ in range(300):
            sizes.append(len(file.getbuffer()))
            yield rng.integers(4, size=(64, 64, 1), dtype=np.uint8).repeat(3, axis=2) * 80

    write(file, frames(), 20)
    # Neither we nor the encoder hold more than a few: most were written before the last came.
    assert sizes[-1] > 0.5 * len(file.getbuffer())


CLIPS = ("log.clip_seconds=1", "eval.episodes=1", "eval.every_steps=100", "steps=200")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["nature", "btr"])
def test_training_logs_a_clip_at_each_evaluation(tmp_path, recipe):
    train(tmp_path, *CLIPS, f"recipe={recipe}", "eval.max_episode_frames=100", "env.num_envs=2")
    clips = EventAccumulator(str(tmp_path)).Reload().Images("eval/clip")
    assert [(clip.step, clip.height, clip.width) for clip in clips] == [
        (100, 210, 160),
        (200, 210, 160),
    ]
    assert Image.open(io.BytesIO(clips[0].encoded_image_string)).n_frames == 20


@pytest.mark.slow
def test_a_failing_encoder_ends_no_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(av, "open", lambda *_: 1 / 0)
    summary = train(tmp_path, *CLIPS, "eval.max_episode_frames=100", "env.num_envs=2")
    assert (summary["status"], summary["last_eval"]["step"]) == ("finished", 200)
    assert capsys.readouterr().out.count("no clip was logged: division by zero") == 2


def test_another_environment_is_recorded_through_its_own_rendering(tmp_path, monkeypatch):
    train(tmp_path, "game=tests.toys:VectorLanes-v0", "steps=8", base=VECTORS)
    policy, out = dqn.load_policy(tmp_path), tmp_path / "a.mp4"
    with pytest.raises(UserError, match="no rgb_array rendering"):
        video.record(policy, 0, out, show_agent=True)
    monkeypatch.setattr(
        "tests.toys.Lanes.metadata", {"render_modes": ["rgb_array"], "render_fps": 5}
    )
    [game] = play(policy, 1, seed=0, stream=RngStream.EVALUATION, num_envs=1)
    assert video.record(policy, 0, out, show_agent=True) == (game.score, game.steps / 5)
    with av.open(out) as file:
        assert len(list(file.decode())) == game.steps


RGB = np.arange(5 * 6 * 3, dtype=np.uint8).reshape(5, 6, 3)
GREY = RGB[..., :1].repeat(3, axis=2)


@pytest.mark.parametrize(
    ("rendering", "screen"),
    [
        (RGB.tolist(), RGB),
        (RGB.astype(float), RGB),
        (RGB.transpose(2, 0, 1), RGB),
        (np.dstack([RGB, RGB[..., 0]]), RGB),
        (Image.fromarray(RGB), RGB),
        (RGB[..., 0], GREY),
        (RGB[..., :1], GREY),
        (RGB > 40, 255 * (RGB > 40)),
        ((RGB > 40) * 1.0, 255 * (RGB > 40)),
        (np.full((9, 2), 7), np.full_like(RGB, 7)),
    ],
)
def test_any_image_that_is_rendered_becomes_a_screen(rendering, screen):
    np.testing.assert_array_equal(as_screen(rendering, (5, 6)), np.uint8(screen), strict=True)


@pytest.mark.parametrize("rendering", ["text", [RGB, RGB], RGB[0, 0], RGB * np.nan, RGB - 9.0])
def test_any_other_rendering_is_refused(rendering):
    with pytest.raises(UserError, match="its render returned"):
        as_screen(rendering)


def test_a_rendering_that_draws_random_numbers_changes_no_episode(tmp_path, monkeypatch):
    train(tmp_path, "game=tests.toys:Careless-v0", "steps=8", base=VECTORS)
    policy, out = dqn.load_policy(tmp_path), tmp_path / "a.gif"
    [game] = play(policy, 1, seed=0, stream=RngStream.EVALUATION, num_envs=1)
    assert video.record(policy, 0, out, show_agent=False) == (game.score, game.steps / 30)
    monkeypatch.setattr("tests.toys.Careless.render", lambda _: None)
    with pytest.raises(UserError, match="Careless-v0 cannot be drawn: its render returned None"):
        video.record(policy, 0, out, show_agent=False)
