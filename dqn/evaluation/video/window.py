"""A policy playing live, at true speed."""

import os
import sys
import time
from contextlib import closing

os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"  # or importing it prints a banner

import pygame

from dqn.config import games
from dqn.evaluation.rollouts import Player
from dqn.evaluation.video.recorder import make_recorder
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
    with (
        closing(_Window(games.title(policy.info.game))) as window,
        closing(make_recorder(policy)) as recorder,
    ):
        print("Close the window, or press Esc, to stop.", flush=True)
        for episode in range(episodes):
            for record in recorder.records(Player(policy, seed, RngStream.EVALUATION, episode)):
                for frame in frames_of(record, recorder, show_agent):
                    if not window.show(frame, 1 / recorder.frames_per_second):
                        return
            print(f"Episode {episode + 1} scores {record.score:.7g}.", flush=True)


class _Window:
    def __init__(self, title: str) -> None:
        pygame.display.init()
        pygame.display.set_caption(title)
        self._surface: pygame.Surface | None = None
        self._due = time.monotonic()

    def show(self, frame: Array, seconds: float) -> bool:
        """Shows uint8 [H, W, 3] for that long. Returns whether the window is still open."""
        columns = frame.swapaxes(0, 1)
        self._surface = self._surface or pygame.display.set_mode(columns.shape[:2])
        pygame.surfarray.blit_array(self._surface, columns)
        time.sleep(max(0, self._due - time.monotonic()))
        pygame.display.flip()
        # A frame that is a little late is made up for. A long stall is not.
        self._due = max(self._due, time.monotonic() - 0.1) + seconds
        return not any(
            event.type == pygame.QUIT or getattr(event, "key", None) == pygame.K_ESCAPE
            for event in pygame.event.get()
        )

    def close(self) -> None:
        pygame.display.quit()
