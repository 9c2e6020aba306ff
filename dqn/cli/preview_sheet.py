"""One labelled image of what the agent sees under each preset."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dqn import wrappers
from dqn.config import games
from dqn.config.settings import GameSetup, PreviewConfig
from dqn.config.validation import to_plain
from dqn.environments import factory
from dqn.environments.non_atari import fit_to_game
from dqn.environments.spec import gives_screens
from dqn.errors import UserError
from dqn.preprocessing import presets
from dqn.storage.atomic import prepare_output
from dqn.system.arrays import Array

_GAP_PIXELS = 10
_LINE_PIXELS = 22
_ZOOMED_PIXELS = 210  # frames are enlarged by a whole factor, to about the height of a screen


@dataclass(frozen=True)
class _Row:
    label: str
    tiles: dict[str, Image.Image]  # by caption


def draw_presets(config: PreviewConfig, typed: Collection[str]) -> None:
    """Applies the typed `preprocess.*` keys to every preset, or to the one that was typed."""
    game = games.identify(config.game)
    if not gives_screens(game):
        raise UserError(f"game={game}: its observations are not screens. Try game=Pong.")
    if config.preprocess.source != "screen":
        raise UserError(f"preprocess={config.preprocess.name} does not use the screen.")
    if config.out.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp", ".pdf"):
        raise UserError(f"out={config.out}: give a name ending in .png, .jpg, .webp or .pdf.")

    values = to_plain(config.preprocess)
    options = {key: value for key, value in values.items() if f"preprocess.{key}" in typed}
    rows = []
    for preset in [config.preprocess] if "preprocess" in typed else presets.of_screens():
        setup = GameSetup(game, presets.load(preset, **options), config.env)
        rows.append(_play(fit_to_game(setup, typed), config.steps, config.seed))
    title = f"{games.title(game)} after {config.steps} random steps"
    changes = "".join(f", {key}={value}" for key, value in options.items())
    prepare_output(config.out)
    _lay_out(title + changes, rows).save(config.out)
    print(f"Wrote {config.out}")


def _play(setup: GameSetup, steps: int, seed: int) -> _Row:
    config, rng = setup.preprocess, np.random.default_rng(seed)
    shown = replace(config, flatten=False, info_frames="raw")
    with factory.observation_env(replace(setup, preprocess=shown)) as env:
        stack, info = env.reset(seed=seed)
        num_actions = wrappers.require_discrete_actions(env, setup.game).n
        for action in rng.integers(num_actions, size=steps):
            stack, _, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                stack, info = env.reset()
    shape = f"{stack.shape}, flattened to {stack.size}" if config.flatten else stack.shape
    captions = [f"t - {back}" if back else "t" for back in reversed(range(config.stack))]
    tiles = {"raw screen": info["raw_frame"], **dict(zip(captions, stack, strict=True))}
    return _Row(
        f"{config.name}: {stack.dtype} {shape}",
        {caption: _enlarged(frame) for caption, frame in tiles.items()},
    )


def _enlarged(frame: Array) -> Image.Image:
    if frame.dtype != np.uint8:
        frame = np.rint(frame * 255).astype(np.uint8)
    zoom = max(1, _ZOOMED_PIXELS // max(frame.shape[:2]))
    return Image.fromarray(frame.repeat(zoom, axis=0).repeat(zoom, axis=1))


def _lay_out(title: str, rows: list[_Row]) -> Image.Image:
    large, small = ImageFont.load_default(17), ImageFont.load_default(13)
    heights = [2 * _LINE_PIXELS + max(t.height for t in row.tiles.values()) for row in rows]
    widths = [sum(tile.width + _GAP_PIXELS for tile in row.tiles.values()) for row in rows]
    widths += [
        round(large.getlength(text)) + _GAP_PIXELS for text in (title, *(r.label for r in rows))
    ]
    top = _LINE_PIXELS + 2 * _GAP_PIXELS
    size = (_GAP_PIXELS + max(widths), top + sum(heights) + len(rows) * _GAP_PIXELS)
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((_GAP_PIXELS, _GAP_PIXELS), title, "black", large)
    for row, height in zip(rows, heights, strict=True):
        left = _GAP_PIXELS
        draw.text((left, top), row.label, "black", large)
        for caption, tile in row.tiles.items():
            draw.text((left, top + _LINE_PIXELS + 3), caption, "dimgray", small)
            sheet.paste(tile, (left, top + 2 * _LINE_PIXELS))
            left += tile.width + _GAP_PIXELS
        top += height + _GAP_PIXELS
    return sheet
