"""Lets Hydra 1.3 build its command line on Python 3.14. Hydra 1.4 will not need this."""

import argparse
from functools import cache
from typing import Any


@cache
def accept_lazy_help() -> None:
    """One option's help is an object that Hydra prints later, and 3.14 checks help as a string."""
    add_argument = argparse.ArgumentParser.add_argument

    def add_then_describe(parser: Any, *names: Any, **options: Any) -> argparse.Action:
        if isinstance(options.get("help"), str | None):
            return add_argument(parser, *names, **options)
        lazy = options.pop("help")
        action = add_argument(parser, *names, **options)
        action.help = lazy
        return action

    argparse.ArgumentParser.add_argument = add_then_describe  # type: ignore[assignment, method-assign]
