"""`init_from`: a run's initial weights, from a trained policy."""

from pathlib import Path

from dqn.config.settings import TARGET, TrainConfig
from dqn.config.validation import as_override, dotted
from dqn.environments.spec import Spaces
from dqn.errors import UserError
from dqn.networks.q_network import QNetwork
from dqn.policies.policy import Edit, load_policy
from dqn.storage.finding import find_policy

_IMMATERIAL = (
    "network.init",
    "preprocess.name",
    "preprocess.clip_reward",
    "preprocess.info_frames",
)


def load_trained_weights(network: QNetwork, path: Path, config: TrainConfig, spaces: Spaces) -> str:
    """Takes them from any policy that fits the network. Returns the game that it was trained on."""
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
    has_other_actions = info.spaces.num_actions != spaces.num_actions
    theirs, own = (_shapes(each, has_other_actions) for each in (policy.network, network))
    if theirs != own:
        reason = f"it was trained on {info.game} with other settings. Add {unlike}"
        if not unlike:
            reason = (
                f"it was trained on {info.game}, whose frames have shape "
                f"{list(info.spaces.frame_shape)}, and here they have {list(spaces.frame_shape)}"
            )
        raise UserError(f"init_from={path} does not fit this run's network: {reason}.")
    if has_other_actions:
        print(
            f"Note: init_from={path} has {info.spaces.num_actions} actions, and this game has "
            f"{spaces.num_actions}. All its weights are kept but the output layer's, which are new."
        )
    if unlike:
        print(f"Note: init_from={path} was trained with {unlike}, and may play worse without.")
    trained = policy.network.state_dict()
    network.load_state_dict({name: trained[name] for name in own}, strict=False)
    return info.game


def _shapes(network: QNetwork, without_output: bool) -> dict[str, tuple[int, ...]]:
    """In a whole network of the user's own, the output layer is the last that has weights."""
    shapes = {name: tuple(weight.shape) for name, weight in network.state_dict().items()}
    layers = [name.rpartition(".")[0] for name, _ in network.named_parameters()]
    outputs = {each for each in layers if each.startswith("head.") and each.endswith(".output")}
    left_out = (outputs or {layers[-1]}) if without_output else set()
    return {name: each for name, each in shapes.items() if name.rpartition(".")[0] not in left_out}
