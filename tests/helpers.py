"""Small settings and a small game, shared by the tests."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
import yaml
from ale_py import ALEInterface, roms
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dqn
from dqn.callbacks.callback_set import make_callbacks
from dqn.cli.common import typed_keys
from dqn.environments.spec import Spaces
from dqn.environments.vector.interface import Episode, StepResult
from dqn.training import build, start
from dqn.training.resume_rules import Request
from tests.support.composing import composed

CPU = torch.device("cpu")

# A network and a run so small that a test of the real loop takes a second.
TINY = (
    "game=Pong",
    "device=cpu",
    "precision=float32",
    "threads=1",
    "steps=400",
    "env.num_envs=4",
    "env.workers=0",
    "preprocess.size=[36,36]",
    "network.channels=[4,8,8]",
    "network.hidden_units=16",
    "agent.batch_size=8",
    "agent.target_sync_every_steps=100",
    "replay.capacity=1000",
    "replay.warmup_steps=100",
    "exploration.decay_steps=100",
    "eval.episodes=0",
)


@cache
def settings(*overrides):
    return build.resolve(composed(*overrides))


def tiny(*overrides):
    return settings(*TINY, *overrides)


def train(folder, *overrides, base=TINY):
    """As the command does it, in this process. Returns the summary."""
    typed = [*base, *overrides]
    return start.train(Request(replace(composed(*typed), run_dir=folder), typed_keys(typed)))


def as_dict(*overrides):
    """For `dqn.Trainer`."""
    pairs = (each.split("=") for each in overrides)
    return {key: yaml.safe_load(value) for key, value in pairs}


def fit(folder, *overrides, callbacks=(), base=TINY):
    values = as_dict(*base, *overrides) | {"run_dir": folder}
    game, recipe = values.pop("game"), values.pop("recipe", "nature")
    return dqn.Trainer(game, recipe, values, callbacks).fit()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.name != ".lock")
    return {path: path.is_file() and path.read_bytes() for path in files}


def scalars(folder):
    events = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
    return {
        tag: [(event.step, event.value) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }


def catch_loop(*overrides, callbacks=()):
    """On torch unless told otherwise, since tests look inside its networks."""
    config = tiny("learner=torch", *overrides)
    callbacks = [*make_callbacks(config, {}).values(), *callbacks]
    return build.build_loop(config, Catch(config.env.num_envs), callbacks=callbacks)


def run_to_end(loop):
    episodes = []
    while loop.steps < loop.config.steps:
        episodes += loop.step()
    return episodes


def weights(network):
    return torch.cat([weight.detach().cpu().flatten() for weight in network.parameters()])


class Catch:
    """A ball falls down one of 5 lanes, and a paddle moves a lane a step: +1 if caught, else -1.

    The ball shows only on a game's first frame, three steps before the only reward. To win, an
    agent needs stacks in order, actions matched to their frames, and bootstrapping.
    """

    spaces = Spaces(3, (36, 36), "uint8")
    description = "a test's own game"
    LANES, STEPS = 5, 3

    def __init__(self, num_envs):
        self.num_envs = num_envs
        self.ball, self.paddle, self.episode_step = np.zeros((3, num_envs), int)

    def reset(self, seeds):
        self.rng = np.random.default_rng(list(seeds.values()))
        self._restart(np.ones(self.num_envs, bool))
        return self._frames()

    def send(self, actions):
        self.paddle = (self.paddle + actions - 1).clip(0, self.LANES - 1)
        self.episode_step += 1

    def recv(self):
        over = self.episode_step == self.STEPS
        rewards = np.where(self.ball == self.paddle, 1, -1) * over
        episodes = [Episode(env, rewards[env], self.STEPS, False) for env in np.flatnonzero(over)]
        self._restart(over)
        return StepResult(self._frames(), rewards.astype(np.float32), over, over, {}, episodes)

    def _restart(self, mask):
        self.ball[mask] = self.rng.integers(self.LANES, size=mask.sum())
        self.paddle[mask], self.episode_step[mask] = self.LANES // 2, 0

    def _frames(self):
        cells = np.zeros((self.num_envs, 6, 6), np.uint8)
        envs = np.arange(self.num_envs)
        cells[envs, 1, self.ball] = 255 * (self.episode_step == 0)
        cells[envs, 4, self.paddle] = 255
        return cells.repeat(6, axis=1).repeat(6, axis=2)


class BareEmulator:
    """One game, a frame at a time and without the vector environment: what to compare it with."""

    def __init__(self, game, size=(84, 84)):
        self.size = size
        self.ale = ALEInterface()
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.loadROM(str(roms.get_rom_path(game)))
        self.actions = self.ale.getMinimalActionSet()

    def reset(self):
        self.ale.reset_game()
        return self._resize(self.ale.getScreenGrayscale())

    def step(self, action):
        """Returns the frame, the reward, whether a life was lost, and whether the game ended."""
        lives, reward, screens = self.ale.lives(), 0, []
        while len(screens) < 4 and not self.ale.game_over():
            reward += self.ale.act(self.actions[action])
            screens.append(self.ale.getScreenGrayscale())
        frame = self._resize(np.max(screens[-2:], axis=0))
        return frame, reward, self.ale.lives() < lives, self.ale.game_over()

    def _resize(self, screen):
        return cv2.resize(screen, self.size[::-1], interpolation=cv2.INTER_AREA)


def documented(page, index=0):
    """A Python example, as a page of the docs has it."""
    text = (Path(__file__).parent.parent / "docs" / page).read_text("utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)[index]
