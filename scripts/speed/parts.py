"""The benchmark's tables. Each part gives the contenders of each of its rows."""

from functools import partial

import torch

from dqn.system import devices
from dqn.system.cgroups import free_memory_bytes, usable_cores
from scripts.speed import contenders
from scripts.speed.turns import Contender, Turns

Rows = dict[str, dict[str, Contender]]

# From the quietest screen to the busiest.
GAMES = ("Pong", "Breakout", "MsPacman", "Seaquest", "RoadRunner", "SpaceInvaders", "Enduro")
RECIPES = "quick cleanrl dopamine double prioritized c51 qrdqn iqn munchausen rainbow der drq btr"
SB3_WORKERS = min(4 * -(-usable_cores() // 4), 32)  # a multiple of 4 makes whole updates


def games(device: torch.device, settings: list[str], turns: Turns) -> Rows:
    """Training on seven games, beside SB3 on equal work. Each has its fastest settings."""
    num_envs, threads = devices.auto_num_envs(device), devices.auto_threads()
    ours = {
        f"{count} environments": partial(_ours, device, [f"env.num_envs={count}", *settings])
        for count in (num_envs, 2 * num_envs)
    }
    layouts = [(1, False, threads), (4, False, threads), (16, False, threads)]
    layouts += [(SB3_WORKERS, True, threads), (SB3_WORKERS, True, 1)]
    if device.type == "cuda" and free_memory_bytes() > 64e9:  # each worker imports torch
        layouts.append((64, True, 1))
    theirs = {
        "{} environments, processes={}, threads={}".format(*layout): partial(_sb3, device, layout)
        for layout in layouts
    }
    fastest = {}
    for side, options in {"dqn": ours, "SB3": theirs}.items():
        on_pong = {name: option("Pong") for name, option in options.items()}
        rates = Turns(turns.seconds, min(turns.rounds, 3)).median_rates(f"Trying {side}", on_pong)
        fastest[side] = options[max(rates, key=rates.get)]
    # Pong is timed again, since the best of several rates is partly luck.
    return {game: {side: option(game) for side, option in fastest.items()} for game in GAMES}


def gpu(device: torch.device, settings: list[str], turns: Turns) -> Rows:
    """The same work on Pong alone, with no search for settings. It is short, for a rented GPU."""
    row = {
        "dqn": _ours(device, settings, "Pong"),
        "learner=torch": _ours(device, [*settings, "learner=torch"], "Pong"),
        f"SB3, {SB3_WORKERS} processes": _sb3(device, (SB3_WORKERS, True, 1), "Pong"),
        "SB3, 1 environment": _sb3(device, (1, False, 1), "Pong"),
        "emulator alone": partial(contenders.emulator, "Pong", devices.auto_num_envs(device)),
    }
    return {"Pong": row}


def recipes(device: torch.device, settings: list[str], turns: Turns) -> Rows:
    """Each Atari recipe on Breakout, and two kinds of callback, beside the default recipe."""
    rows = {recipe: [f"recipe={recipe}"] for recipe in RECIPES.split()}
    rows["pqn"] = ["recipe=pqn", "replay.warmup_steps=0"]
    for callback in ("Watches", "ChangesWeights"):
        rows[callback] = [f"+callbacks.timed._target_={contenders.__name__}.{callback}"]
    nature = partial(contenders.training, "game=Breakout", f"device={device}", *settings)
    return {name: {"dqn": partial(nature, *own), "nature": nature} for name, own in rows.items()}


def evaluation(device: torch.device, settings: list[str], turns: Turns) -> Rows:
    """The shipped Pong agent, beside SB3's evaluate_policy and the emulator alone."""
    agent = "pretrained/pong"
    row = {
        "dqn": partial(contenders.evaluation, agent, str(device)),
        "SB3, 1 environment": partial(contenders.sb3_evaluation, agent, "Pong", str(device), 1),
        "SB3, 15 environments": partial(contenders.sb3_evaluation, agent, "Pong", str(device), 15),
        "emulator alone": partial(contenders.emulator, "Pong", 128),  # large batches are fastest
    }
    return {agent: row}


def _ours(device: torch.device, settings: list[str], game: str) -> Contender:
    fixed = [f"game={game}", f"device={device}", *contenders.EQUAL_WORK]
    return partial(contenders.training, *fixed, *settings)


def _sb3(device: torch.device, layout: tuple[int, bool, int], game: str) -> Contender:
    return partial(contenders.sb3_training, game, str(device), *layout)


PARTS = {part.__name__: part for part in (games, gpu, recipes, evaluation)}
