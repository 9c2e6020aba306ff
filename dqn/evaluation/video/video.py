"""Videos at true speed. Each frame is encoded as it is played, so memory stays flat."""

import io
import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from PIL import Image
from tqdm import tqdm

from dqn.evaluation.rollouts import Player
from dqn.evaluation.video.panel import draw_panel
from dqn.evaluation.video.recorder import Recorder, StepRecord
from dqn.policies.policy import Policy
from dqn.storage.atomic import whole_file
from dqn.system.arrays import Array
from dqn.system.seeding import RngStream

# A GIF's delays are whole hundredths of a second, and browsers slow down the shortest ones. This is
# every third Atari frame, which also shows both phases of a flickering sprite.
GIF_FRAMES_PER_SECOND = 20
_SHOWN_PIXELS = 500  # screens are enlarged by a whole factor, up to this height
_MIN_PANEL_PIXELS = 420


def record(policy: Policy, seed: int, out: Path, show_agent: bool) -> tuple[float, float]:
    """Records the first episode of `dqn.evaluate`. Returns its score, and its length in seconds."""
    recorder, score, count = Recorder(policy), 0.0, 0

    def frames() -> Iterator[Array]:
        nonlocal score, count
        records = recorder.records(Player(policy, seed, RngStream.EVALUATION, 0))
        for record in tqdm(records, "Recording", unit=" steps", leave=False, disable=None):
            score, count = record.score, count + len(record.screens)
            yield from frames_of(record, recorder, show_agent)

    with whole_file(out) as file:
        FORMATS[out.suffix.lower()](file, frames(), recorder.frames_per_second)
    return score, count / recorder.frames_per_second


def clip(policy: Policy, seed: int, seconds: int, on_step: Callable[[], object]) -> bytes:
    """The start of the first episode of a run's evaluations, as a small GIF."""
    recorder, file = Recorder(policy), io.BytesIO()

    def screens() -> Iterator[Array]:
        for record in recorder.records(Player(policy, seed, RngStream.PERIODIC_EVALUATION, 0)):
            on_step()
            yield from record.screens

    rate = recorder.frames_per_second
    write_gif(file, islice(screens(), math.ceil(seconds * rate)), rate)
    return file.getvalue()


def frames_of(record: StepRecord, recorder: Recorder, show_agent: bool) -> Iterator[Array]:
    """uint8 [H, W, 3], enlarged."""
    panel = None
    for screen in record.screens:
        zoom = max(1, _SHOWN_PIXELS // max(screen.shape))
        frame = screen.repeat(zoom, axis=1).repeat(zoom, axis=0)
        if show_agent:
            height = max(len(frame), _MIN_PANEL_PIXELS)
            if panel is None:
                panel = draw_panel(record, recorder.action_names, height)
            frame = np.hstack([np.pad(frame, [(0, height - len(frame)), (0, 0), (0, 0)]), panel])
        yield frame


def write_mp4(file: BinaryIO, frames: Iterable[Array], frames_per_second: float) -> None:
    """H.264 in 4:2:0, which is what browsers play, from frames uint8 [H, W, 3]."""
    first = next(frames := iter(frames))
    height, width = (side // 2 * 2 for side in first.shape[:2])  # 4:2:0 needs even sides
    with av.open(file, "w", "mp4") as container:
        rate = Fraction(frames_per_second).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "20"})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = height, width, "yuv420p"
        for frame in chain([first], frames):
            cropped = av.VideoFrame.from_ndarray(frame[:height, :width], "rgb24")
            container.mux(stream.encode(cropped))
        container.mux(stream.encode())


def write_gif(file: BinaryIO, frames: Iterable[Array], frames_per_second: float) -> None:
    first = next(frames := iter(frames))
    with av.open(file, "w", "gif") as container:
        stream = container.add_stream("gif", GIF_FRAMES_PER_SECOND)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *first.shape[:2], "pal8"
        last_tick = -1
        for index, frame in enumerate(chain([first], frames)):
            if (tick := int(index * GIF_FRAMES_PER_SECOND / frames_per_second)) > last_tick:
                paletted = _with_palette(frame)
                paletted.pts = last_tick = tick
                container.mux(stream.encode(paletted))
        container.mux(stream.encode())


def _with_palette(frame: Array) -> av.VideoFrame:
    """The encoder's own palette is fixed, and has few of the Atari's colours."""
    image = Image.fromarray(frame).quantize(255, Image.Quantize.MAXCOVERAGE)
    colours = np.reshape(image.getpalette() or [], (-1, 3))
    palette = np.zeros((256, 4), np.uint8)  # alpha, red, green, blue
    palette[: len(colours), 0], palette[: len(colours), 1:] = 255, colours
    planes = np.asarray(image), palette  # only PyAV's newer annotations allow this pair
    return av.VideoFrame.from_ndarray(planes, "pal8")  # type: ignore[arg-type, unused-ignore]


FORMATS = {".mp4": write_mp4, ".gif": write_gif}
