"""Finding, copying and saving a network whose layers a user has replaced, pruned or hooked."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize, prune

from dqn.networks.modes import modes_restored, set_acting_mode

Module = TypeVar("Module", bound=nn.Module)

# torch has no public way to list hooks. Its own fast paths read these attributes too.
_FORWARD_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_HOOKS = (*_FORWARD_HOOKS, "_backward_hooks", "_backward_pre_hooks")
_GRADIENT_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")


Layers = dict[str, tuple[nn.Module, str]]  # by name, each layer and its description


def plain_class(layer: nn.Module) -> type:
    """The class that it had before it was parametrized, or sped up by `accel/`."""
    derived = ("dqn.accel", parametrize.__name__)
    return next(each for each in type(layer).__mro__ if not each.__module__.startswith(derived))


def describe(layer: nn.Module) -> str:
    """Its class and settings, as in `LeakyReLU(negative_slope=0.1)`."""
    return f"{plain_class(layer).__name__}({layer.extra_repr()})"


def layers_of(network: nn.Module) -> Layers:
    layers = network.named_modules(remove_duplicate=False)
    return {
        name: (each, describe(each) + ", parametrized" * parametrize.is_parametrized(each))
        for name, each in layers
        if name
    }


def hooks_of(layer: nn.Module) -> list[Any]:
    """What runs when it is called or differentiated, beside its class's own `forward`."""
    own = vars(layer)
    hooks = [hook for kind in _HOOKS for hook in own[kind].values()]
    return [*hooks, own["forward"]] if "forward" in own else hooks


def global_hooks() -> list[Any]:
    """Those that torch runs for every module."""
    kinds = (getattr(nn.modules.module, f"_global{kind}") for kind in _HOOKS)
    return [hook for hooks in kinds for hook in hooks.values()]


def all_hooks(network: nn.Module) -> list[Any]:
    """On its layers, and on its weights' gradients."""
    on_layers = [hook for layer in network.modules() for hook in hooks_of(layer)]
    on_weights = [hook for weight in network.parameters() for hook in _gradient_hooks(weight)]
    return on_layers + on_weights + global_hooks()


def _gradient_hooks(weight: Tensor) -> list[Any]:
    return [hook for kind in _GRADIENT_HOOKS for hook in (getattr(weight, kind) or {}).values()]


def structure(network: nn.Module) -> list[object]:
    """A value that changes with its layers, tensors, modes and hooks, but not with the numbers."""
    found: list[object] = global_hooks()
    for layer in network.modules():
        found.append((id(layer), layer.training, layer.extra_repr(), hooks_of(layer)))
    for each in (*network.parameters(), *network.buffers()):
        found.append((id(each), each.data_ptr(), each.requires_grad, _gradient_hooks(each)))
    return found


def layers_with_forward_hooks(network: nn.Module) -> list[str]:
    """Pruning's own hook does not count: its mask is among the weights."""
    return [
        name
        for name, layer in network.named_modules()
        if "forward" in vars(layer)
        or any(
            not isinstance(hook, prune.BasePruningMethod)
            for kind in _FORWARD_HOOKS
            for hook in vars(layer)[kind].values()
        )
    ]


def frozen_copy(module: Module) -> Module:
    """A copy for a target network. It shares others' hooks, whose owners may not be copyable."""
    shared: dict[int, Any] = {}
    own = {id(each) for each in module.modules()}
    for layer in module.modules():
        others = (it for it in hooks_of(layer) if id(getattr(it, "__self__", None)) not in own)
        shared |= {id(hook): hook for hook in others}
        computed = (each for each in vars(layer).values() if isinstance(each, Tensor))
        shared |= {id(each): each.detach().clone() for each in computed}  # as a pruned weight is
    copied = copy.deepcopy(module, shared).requires_grad_(False)
    set_acting_mode(copied)
    return copied


def changed_layers(before: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    """The names of those that were added, removed or changed, without the layers inside them."""
    changed = [name for name in {**before, **now} if before.get(name) != now.get(name)]
    return [name for name in changed if not any(name.startswith(f"{it}.") for it in changed)]


def copy_new_layers(
    source: nn.Module, follower: nn.Module, before: Layers, followers_before: Layers
) -> None:
    """Gives `follower` the changes that `source` has had, where it has had none of its own."""
    now, followers_now = layers_of(source), layers_of(follower)
    for name in changed_layers(before, now):
        parent, _, child = name.rpartition(".")
        if followers_now.get(name) != followers_before.get(name):
            continue
        if name in now:
            setattr(follower.get_submodule(parent), child, frozen_copy(now[name][0]))
        elif name in followers_now:
            delattr(follower.get_submodule(parent), child)


def effective_weight(network: nn.Module, name: str) -> Tensor:
    """What the network computes with under that name, even if that is pruned or parametrized."""
    path, _, last = name.rpartition(".")
    layer = network.get_submodule(path)
    if hasattr(layer, f"{last}_mask") and hasattr(layer, f"{last}_orig"):
        weight: Tensor = getattr(layer, f"{last}_orig") * getattr(layer, f"{last}_mask")
    else:
        with modes_restored(layer):  # in training mode, reading it would move a spectral norm on
            weight = getattr(layer.eval(), last)
    return weight.detach()


def matching_weights(
    follower: nn.Module, source: nn.Module
) -> Iterator[tuple[Tensor | nn.Parameter, Tensor]]:
    """Each parameter and buffer of `follower`, with the tensor of `source` that it should equal."""
    theirs = dict(source.named_parameters()) | dict(source.named_buffers())
    for name, own in (*follower.named_parameters(), *follower.named_buffers()):
        if name in theirs:
            yield own, theirs[name]
        elif not name.endswith("_mask"):  # of a layer that is pruned in the follower alone
            yield own, effective_weight(source, name.removesuffix("_orig"))


def load_weights(network: nn.Module, weights: Mapping[str, Any]) -> None:
    """As `load_state_dict`. Layers are first pruned, or not, as the stored ones were."""
    own = network.state_dict().keys()
    for name in own ^ weights.keys():
        path, _, last = name.removesuffix("_mask").rpartition(".")
        if name.endswith("_mask") and f"{name.removesuffix('_mask')}_orig" in {*own, *weights}:
            change: Any = prune.remove if name in own else prune.identity
            change(network.get_submodule(path), last)
    network.load_state_dict({name: torch.as_tensor(each) for name, each in weights.items()})
