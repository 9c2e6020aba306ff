"""A policy playing live, at true speed."""

import os
import sys
import time

os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"  # or importing it prints a banner

import pygame

from dqn.config import games
from dqn.evaluation.rollouts import Player
from dqn.evaluation.video.recorder import Recorder
from dqn.evaluation.video.video import frames_of
from dqn.policies.policy import Policy
from dqn.system.arrays import Array
from dqn.system.seeding import RngStream


def has_display() -> bool:
    """Whether the user would see a window."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        return False  # and SDL's search for one would print errors
    try:
        pygame.display.init()
        driver = pygame.display.get_driver()
    except pygame.error:
        return False
    finally:
        pygame.display.quit()
    if "SSH_CONNECTION" in os.environ:  # any other would draw on the far machine's own screen
        return driver in ("x11", "wayland")
    return driver not in ("offscreen", "dummy")


def watch(policy: Policy, seed: int, episodes: int, show_agent: bool) -> None:
    """Plays the episodes of `dqn.evaluate` one after another, until the window is closed."""
    recorder, due = Recorder(policy), time.monotonic()
    pygame.display.init()
    pygame.display.set_caption(games.title(policy.info.game))
    print("Close the window, or press Esc, to stop.", flush=True)
    try:
        for episode in range(episodes):
            for record in recorder.records(Player(policy, seed, RngStream.EVALUATION, episode)):
                for frame in frames_of(record, recorder, show_agent):
                    time.sleep(max(0, due - time.monotonic()))
                    if not _show(frame):
                        return
                    # A frame that is a little late is made up for. A long stall is not.
                    due = max(due, time.monotonic() - 0.1) + 1 / recorder.frames_per_second
            print(f"Episode {episode + 1} scores {record.score:.7g}.", flush=True)
    finally:
        pygame.display.quit()


def _show(frame: Array) -> bool:
    """Shows uint8 [H, W, 3]. Returns whether the window is still open."""
    columns = frame.swapaxes(0, 1)
    surface = pygame.display.get_surface() or pygame.display.set_mode(columns.shape[:2])
    pygame.surfarray.blit_array(surface, columns)
    pygame.display.flip()
    return not any(
        event.type == pygame.QUIT or getattr(event, "key", None) == pygame.K_ESCAPE
        for event in pygame.event.get()
    )
