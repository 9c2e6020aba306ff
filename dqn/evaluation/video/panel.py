"""The panel beside the screen in a video: the agent's input, and its Q-values by action."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dqn.evaluation.video.recorder import StepRecord
from dqn.system.arrays import Array

WIDTH_PIXELS = 376
_MARGIN = 12
_TILE = 84  # pixels each way, for a frame of the stack
_SHOWN_FRAMES = 4
_TEXT, _BAR, _CHOSEN = (225, 225, 225), (70, 110, 160), (240, 160, 50)


def draw_panel(record: StepRecord, action_names: Sequence[str], height_pixels: int) -> Array:
    """uint8 [height_pixels, WIDTH_PIXELS, 3]."""
    panel = Image.new("RGB", (WIDTH_PIXELS, height_pixels), (24, 24, 24))
    _write(panel, _MARGIN, 6, "Input, oldest first")
    _draw_input(panel, record.stack, top=26)
    top = 26 + _TILE + 10
    _write(panel, _MARGIN, top, "Q-values, with the action taken in orange")
    _draw_q_values(panel, record, action_names, top + 22)
    return np.asarray(panel)


def _draw_input(panel: Image.Image, stack: Array, top: int) -> None:
    if stack.ndim == 2:  # vectors
        values = [f"{value:+.3f}" for value in stack[-1, :25]]
        for index, text in enumerate(values):
            _write(panel, _MARGIN + index % 5 * 70, top + index // 5 * 16, text)
        return
    for index, frame in enumerate(stack[-_SHOWN_FRAMES:]):
        if frame.ndim == 3 and frame.shape[2] != 3:
            frame = frame.mean(axis=2 if frame.shape[2] <= frame.shape[0] else 0)
        if stack.dtype != np.uint8:
            frame = 255 * (frame - stack.min()) / (np.ptp(stack) or 1)
        tile = Image.fromarray(frame.astype(np.uint8))
        tile = tile.resize((_TILE, _TILE), Image.Resampling.NEAREST)
        panel.paste(tile, (_MARGIN + index * (_TILE + 5), top))


def _draw_q_values(panel: Image.Image, record: StepRecord, names: Sequence[str], top: int) -> None:
    # Q-values differ by little beside their size, so bars from zero would all look the same.
    shares = (record.q_values - record.q_values.min()) / (np.ptp(record.q_values) or 1)
    row_pixels = max(2, min(26, (panel.height - top - 4) // len(names)))
    draw, left = ImageDraw.Draw(panel), 128
    for action, name in enumerate(names):
        y = top + action * row_pixels
        right = left + 3 + round(float(np.nan_to_num(shares[action])) * 170)
        colour = _CHOSEN if action == record.action else _BAR
        draw.rectangle((left, y + 2, right, y + max(2, min(row_pixels - 2, 14))), colour)
        _write(panel, _MARGIN, y, name)
        _write(panel, WIDTH_PIXELS - 62, y, f"{record.q_values[action]:+.3f}")


def _write(panel: Image.Image, x: int, y: int, text: str) -> None:
    """From stored letters: laying out text anew at each step takes longer than emulating it."""
    for letter in text:
        glyph, advance = _glyph(letter)
        panel.paste(_TEXT, (x, y), glyph)
        x += advance


@cache
def _glyph(letter: str) -> tuple[Image.Image, int]:
    font, glyph = ImageFont.load_default(12), Image.new("L", (14, 16))
    ImageDraw.Draw(glyph).text((0, 0), letter, 255, font)
    return glyph, round(font.getlength(letter))
