"""Settings as `dqn.train` composes them, but with each recipe's files read only once."""

import copy
from functools import cache

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from dqn.cli.compose import compose_settings, training_request
from dqn.config.hydra_calls import compose, own_hydra
from dqn.config.validation import flatten

_OF_REPLAY = ("agent.target_sync", "replay.capacity")  # which rollouts replace
_OF_THE_SOURCE = ("env.num_envs", "replay.capacity", "replay.warmup_steps", "exploration.")


@cache
def composed(*overrides):
    """Hydra takes a third of a second each time, and the tests ask for hundreds of settings."""
    # A Polyak target has no period.
    if any("target_tau" in each or each == "recipe=drq" for each in overrides):
        overrides = [each for each in overrides if "target_sync" not in each]
    if any("rollout_steps" in each or each == "recipe=pqn" for each in overrides):
        overrides = [each for each in overrides if not each.startswith(_OF_REPLAY)]
    if any(each.startswith("offline.source") for each in overrides):
        overrides = [each for each in overrides if not each.startswith(_OF_THE_SOURCE)]
    groups = [each for each in overrides if each.startswith(("recipe=", "preprocess="))]
    values = [_key_and_value(each) for each in overrides if each not in groups]
    config, job, keys = _from_files(*groups)
    if not {key for key, _ in values} <= keys:  # one adds, deletes or is a mistake
        return compose_settings(list(overrides))

    config = copy.deepcopy(config)
    for key, value in values:
        OmegaConf.update(config, key, value)
    job.overrides.task = list(overrides)
    with own_hydra():
        return training_request(config, job).config


@cache
def _from_files(*groups):
    with own_hydra():
        config, job = compose("train", list(groups))
    return config, job, set(flatten(OmegaConf.to_container(config)))


@cache
def _key_and_value(override):
    parsed = OverridesParser.create().parse_override(override)
    return None if parsed.is_sweep_override() else parsed.get_key_element(), parsed.value()
