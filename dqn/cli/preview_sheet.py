"""One labelled image of what the agent sees under each preset."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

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

_TILE_INCHES = (1.8, 2.4)
_Row = tuple[str, dict[str, Array]]  # its label, and its images by caption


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
    _lay_out(title + changes, rows).savefig(config.out, dpi=130)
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
    return f"{config.name}: {stack.dtype} {shape}", tiles


def _lay_out(title: str, rows: list[_Row]) -> Figure:
    (width, height), columns = _TILE_INCHES, max(len(tiles) for _, tiles in rows)
    figure = Figure((width * columns, height * len(rows) + 0.4), layout="constrained")
    figure.suptitle(title, wrap=True)
    strips = figure.subfigures(len(rows), squeeze=False).flat
    for (label, tiles), strip in zip(rows, strips, strict=True):
        strip.suptitle(label, x=0.01, ha="left")
        for column, (caption, frame) in enumerate(tiles.items(), start=1):
            axes = strip.add_subplot(1, columns, column, xticks=[], yticks=[], xlabel=caption)
            white = 255 if frame.dtype == np.uint8 else 1
            axes.imshow(frame, "gray", vmin=0, vmax=white, interpolation="nearest")
    return figure
