"""A progress bar in a terminal; plain lines, now and then, in a log file."""

import sys
import time

from tqdm import tqdm

TERMINAL_REFRESH_SECONDS = 1.0
LINE_EVERY_SECONDS = 30.0


class Progress:
    """Its rate is that of the last few seconds: warm-up runs many times faster than learning."""

    def __init__(self, total_steps: int, first_step: int) -> None:
        self._total_steps = total_steps
        self._bar = tqdm(
            total=total_steps,
            initial=first_step,
            file=sys.stdout,
            disable=not sys.stdout.isatty(),
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            dynamic_ncols=True,
        )
        self._period_seconds = LINE_EVERY_SECONDS if self._bar.disable else TERMINAL_REFRESH_SECONDS
        self._shown_steps = first_step
        self._shown_at = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._shown_at >= self._period_seconds

    def show(self, steps: int, epsilon: float, recent_score: float | None) -> None:
        if steps == self._shown_steps:
            return
        now = time.monotonic()
        rate = (steps - self._shown_steps) / (now - self._shown_at)
        self._shown_steps, self._shown_at = steps, now
        left = tqdm.format_interval(max(0, self._total_steps - steps) / rate)
        score = "-" if recent_score is None else f"{recent_score:.1f}"
        status = f"{rate:,.0f} steps/s, {left} left, epsilon {epsilon:.3f}, score {score}"
        if self._bar.disable:
            self.say(f"step {steps:,} of {self._total_steps:,}: {status}")
        else:
            self._bar.n = min(steps, self._total_steps)
            self._bar.set_description_str(f"step {steps:,}, {status}")

    def pause(self, seconds: float) -> None:
        """Leaves time that was not spent on training out of the rate."""
        self._shown_at += seconds

    def say(self, line: str) -> None:
        tqdm.write(line, file=sys.stdout)
        sys.stdout.flush()

    def close(self) -> None:
        self._bar.close()
