"""`init_from`: the first weights of a run, from a trained policy."""

from pathlib import Path

from dqn.config.settings import TARGET, TrainConfig
from dqn.config.validation import as_override, dotted
from dqn.environments.spec import Spaces
from dqn.errors import UserError
from dqn.networks.q_network import QNetwork
from dqn.policies.policy import Edit, Policy, load_policy
from dqn.storage.finding import find_policy

_IMMATERIAL = (
    "network.init",
    "preprocess.name",
    "preprocess.clip_reward",
    "preprocess.info_frames",
)


def fitting_policy(path: Path, config: TrainConfig, spaces: Spaces, network: QNetwork) -> Policy:
    """Any policy that fits the network will do, one of another game included."""
    named = config.network.custom[TARGET] if config.network.custom else None
    # Only the weights are wanted. A callback makes any changes to the layers afterwards.
    networks: list[str | Edit] = [lambda _: None, *filter(None, [named])]
    policy = load_policy(find_policy(path, "init_from"), network=networks)
    info, ours = policy.info, dotted(config)
    unlike = " ".join(
        as_override(key, value)
        for key, value in dotted(info).items()
        if key.startswith(("network.", "preprocess.")) and key not in _IMMATERIAL
        if ours.get(key) != value
    )
    if _shapes(policy.network) != _shapes(network):
        if info.spaces.num_actions != spaces.num_actions:
            reason = (
                f"it has the {info.spaces.num_actions} actions of {info.game}, and {config.game} "
                f"has {spaces.num_actions}. Choose a policy of a game with as many"
            )
        else:
            reason = f"it was trained on {info.game} with other settings. Add {unlike}"
        raise UserError(f"init_from={path} does not fit this run's network: {reason}.")
    if unlike:
        print(f"Note: init_from={path} was trained with {unlike}, and may play worse without.")
    return policy


def _shapes(network: QNetwork) -> dict[str, tuple[int, ...]]:
    return {name: tuple(weight.shape) for name, weight in network.state_dict().items()}
