"""Numbers and lists as a reader would write them."""

from collections.abc import Iterable

from dqn.config import games


def compact(value: float) -> str:
    """`2.4M`, `50k`, `0.5`."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.6g}{suffix}"
    return f"{value:z.6g}"


def score(value: float) -> str:
    """To as many places as matter: `12,345`, `18.1`, `0.25`."""
    places = 0 if abs(value) >= 1000 else 2 if 0 < abs(value) < 1 else 1
    return f"{value:z,.{places}f}"


def percent(fraction: float) -> str:
    """A normalised score, on the page and in LaTeX alike: `87.5%`."""
    return f"{fraction:z,.1%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def titles(ids: Iterable[str], most: int = 8) -> str:
    names = sorted(map(games.title, ids), key=str.lower)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
