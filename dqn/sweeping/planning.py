"""A grid's jobs, worked out before any of them starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, ListConfig, OmegaConf, open_dict

from dqn.cli.compose import training_request
from dqn.config.settings import TrainConfig
from dqn.errors import UserError


@dataclass(frozen=True)
class PlannedJob:
    overrides: list[str]
    config: TrainConfig | None
    refusal: str | None = None


def sweep_overrides(master: DictConfig) -> list[Override]:
    """Those of the config's `params`, then those that were typed, which take their place."""
    params = [f"{key}={value}" for key, value in (master.hydra.sweeper.get("params") or {}).items()]
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    parsed = parser.parse_overrides([*params, *_as_typed(master.hydra.overrides.task)])
    return list({each.get_key_element(): each for each in parsed}.values())


def plan_grid(master: DictConfig) -> list[PlannedJob]:
    [grid] = BasicSweeper.split_arguments(sweep_overrides(master), max_batch_size=None)
    jobs = [plan_job(master, overrides) for overrides in grid]
    if len({job.refusal for job in jobs}) == 1 and jobs[0].refusal:
        raise UserError(jobs[0].refusal)
    _refuse_shared_folders(jobs)
    return jobs


def plan_job(master: DictConfig, overrides: list[str]) -> PlannedJob:
    everything = [*_as_typed(master.hydra.overrides.hydra), *overrides]
    composed = hydra.compose(master.hydra.job.config_name, everything, return_hydra_config=True)
    with open_dict(composed):
        job = composed.pop("hydra")
    try:
        return PlannedJob(overrides, training_request(composed, job).config)
    except UserError as error:
        return PlannedJob(overrides, None, str(error))


def _refuse_shared_folders(jobs: Sequence[PlannedJob]) -> None:
    swept = [
        values
        for values in zip(*(job.overrides for job in jobs), strict=True)
        if len(set(values)) > 1
    ]
    owners: dict[Path, int] = {}
    for number, job in enumerate(jobs):
        if job.config is None:
            continue
        if (owner := owners.setdefault(job.config.run_dir.resolve(), number)) != number:
            first, second = (" ".join(values[each] for values in swept) for each in (owner, number))
            keys = ["game", "recipe", "seed", *(values[0].partition("=")[0] for values in swept)]
            names = ("preprocess.name" if key == "preprocess" else key.lstrip("+") for key in keys)
            pattern = "-".join(f"${{{name}}}" for name in dict.fromkeys(names))
            raise UserError(
                f"Jobs {owner} ({first}) and {number} ({second}) would share {job.config.run_dir}. "
                f"Leave one out, or give each a folder of its own, as in: 'run_dir=runs/{pattern}'"
            )


def _as_typed(overrides: ListConfig) -> list[str]:
    """Simply reading them would fill in each `${key}` from settings that lack the swept values."""
    return cast(list[str], OmegaConf.to_container(overrides, resolve=False))
