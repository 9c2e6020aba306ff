"""Evaluation results, as they are printed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from dqn import baselines
from dqn.config import games
from dqn.config.settings import VARIANT_KEYS
from dqn.config.validation import as_override
from dqn.policies.policy import PolicyInfo

Result = Mapping[str, Any]  # as in the JSON file


def introduction(path: Path, info: PolicyInfo, protocol_name: str) -> str:
    trained = "" if info.steps is None else f", trained for {info.steps:,} steps"
    return (
        f"Playing {path}: {games.title(info.game)}{trained}.\n"
        f"Protocol ({protocol_name}): {_protocol(info.protocol.to_plain())}."
    )


def scores(result: Result) -> str:
    interval = f" (95% interval {_interval(result)})" if result["interval_95"] else ""
    table_name, normalized = baselines.TABLE_NAMES[result["baseline"]], result["human_normalized"]
    if normalized is None:
        is_variant = {"mode", "difficulty"}.intersection(result["protocol"])
        title = "this variant of " * bool(is_variant) + games.title(result["game"])
        against_humans = f"Note: this is a raw score only, since {title} is not in {table_name}."
    else:
        against_humans = f"Human-normalised score {normalized:.1%}, against {table_name}."
    return (
        f"Mean score {result['mean']:.2f} over {_episodes(result)}{interval}, "
        f"median {result['median']:.10g}, range {_range(result)}; "
        f"{result['timed_out']} truncated by the time limit.\n{against_humans}"
    )


def table(results: Sequence[Result], folder: Path) -> str:
    """A row for each policy, with its protocol as a letter that is spelled out below."""
    protocols = list(dict.fromkeys(_protocol(result["protocol"]) for result in results))
    letters = {protocol: chr(ord("A") + index) for index, protocol in enumerate(protocols)}
    rows = [
        {
            "policy": Path(result["checkpoint"]).relative_to(folder).as_posix(),
            "game": games.title(result["game"]),
            "steps": "-" if result["steps"] is None else f"{result['steps']:,}",
            "mean": f"{result['mean']:.2f}",
            "95% interval": _interval(result) if result["interval_95"] else "-",
            "median": f"{result['median']:.10g}",
            "range": _range(result),
            "truncated": result["timed_out"],
            "human": "-" if (share := result["human_normalized"]) is None else f"{share:.1%}",
            "protocol": letters[_protocol(result["protocol"])],
        }
        for result in results
    ]
    first = results[0]
    return "\n".join(
        [
            tabulate(rows, "keys", disable_numparse=True, colalign=["left"] * 2 + ["right"] * 8),
            f"\nEach row has {_episodes(first)}. 'truncated' is how many reached the time limit.",
            f"'human' is normalised against {baselines.TABLE_NAMES[first['baseline']]}; "
            "a game that is not in it has a dash.",
            *(
                f"Protocol {letters[each]} ({first['protocol_name']}): {each}."
                for each in protocols
            ),
        ]
    )


def _protocol(protocol: Mapping[str, float]) -> str:
    return (
        "epsilon {epsilon:g}, sticky actions {sticky:g}, noop_max {noop_max}, "
        "episodes truncated at {max_episode_frames:,} frames"
    ).format_map(protocol) + "".join(
        f", {as_override(key, protocol[key])}" for key in VARIANT_KEYS if key in protocol
    )


def _episodes(result: Result) -> str:
    return "1 episode" if result["episodes"] == 1 else f"{result['episodes']} episodes"


def _interval(result: Result) -> str:
    return "{:.2f} to {:.2f}".format(*result["interval_95"])


def _range(result: Result) -> str:
    return f"{result['min']:.7g} to {result['max']:.7g}"
