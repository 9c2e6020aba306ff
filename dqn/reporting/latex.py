"""A paper's two tables, for LaTeX with the booktabs package."""

import re
from collections.abc import Callable
from dataclasses import astuple

from tabulate import tabulate

from dqn.config import games
from dqn.reporting import words
from dqn.reporting.comparisons import METRICS
from dqn.reporting.estimates import Estimate, mean_of_seeds
from dqn.reporting.figures import numbered
from dqn.reporting.study import Study

_ESCAPES = str.maketrans({"ε": r"$\epsilon$", "|": "$|$"})  # those that tabulate lacks
# The line break before a row would take a [ or a * as its own.
_ROW_START = re.compile(r"^ ([\[*])", re.MULTILINE)


def latex_tables(study: Study) -> dict[str, str]:
    """By the stem of the file's name."""
    tables = {}
    if columns := [result for result in study.scored if result.finals.keys() & set(study.games)]:
        rows = [
            [games.title(game)]
            + [
                _cell(mean_of_seeds(each.finals[game]), words.score) if game in each.finals else ""
                for each in columns
            ]
            for game in study.games
        ]
        tables["final_scores"] = _table(["Game", *(each.label for each in columns)], rows)
    for index, comparison in enumerate(study.comparisons):
        rows = [
            [label]
            + [_cell(found[name], words.percent) if name in found else "" for name in METRICS]
            for label, found in comparison.aggregates.items()
        ]
        tables[numbered("aggregates", index)] = _table(["Agent", *METRICS], rows)
    return tables


def _table(header: list[str], rows: list[list[str]]) -> str:
    align = ["left"] + ["right"] * (len(header) - 1)
    text = tabulate(rows, header, "latex_booktabs", disable_numparse=True, colalign=align)
    text = _ROW_START.sub(r" {\1}", text.translate(_ESCAPES))
    return f"% Brackets hold 95% intervals.\n{text}\n"


def _cell(estimate: Estimate, as_on_the_page: Callable[[float], str]) -> str:
    value, *ends = (as_on_the_page(each) for each in astuple(estimate) if each is not None)
    return value + f" [{', '.join(ends)}]" * bool(ends)
