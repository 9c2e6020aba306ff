"""The generated parts of `--help`, which the templates in `conf/` call as OmegaConf resolvers."""

import sys
import textwrap
from dataclasses import MISSING
from itertools import zip_longest
from typing import Any, cast

from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

from dqn.config.descriptions import Described, describe
from dqn.config.validation import as_override, flatten

_WIDTH = 100
_MAX_OVERRIDE_WIDTH = 36  # a longer key=value gets a line of its own
_REQUIRED = "???"  # as Hydra writes it


def register_help(schema: type) -> None:
    """Defines `${help.settings:}` and `${help.choices:GROUP,...}` for this command."""

    def settings(*, _root_: DictConfig) -> str:
        composed = OmegaConf.masked_copy(_root_, [str(key) for key in _root_ if key != "hydra"])
        # With --resolve, a value may refer to ${hydra:...}, which Hydra has set by now.
        values = OmegaConf.to_container(composed, resolve="--resolve" in sys.argv)
        return _escaped(settings_table(schema, flatten(cast(dict[str, Any], values))))

    OmegaConf.register_new_resolver("help.settings", settings, replace=True)
    OmegaConf.register_new_resolver("help.choices", _choices, replace=True)


def settings_table(schema: type, values: dict[str, Any]) -> str:
    """Each setting as it would be typed, beside its description. `values` are by dotted key."""
    described = list(describe(schema))
    shown = {each.key: _values_of(each, values) for each in described if not each.is_group}
    typed = {key: [as_override(*item) for item in own.items()] for key, own in shown.items()}
    lengths = (len(text) for texts in typed.values() for text in texts)
    width = max((each for each in lengths if each <= _MAX_OVERRIDE_WIDTH), default=0)

    lines = ["Settings, with their values for this command. Override any as key=value."]
    if any(_REQUIRED in own.values() for own in shown.values()):
        lines[0] += f" {_REQUIRED} must be given."
    lines.append("")
    for each in described:
        if each.is_group:
            lines += ["", f"{each.key}: {each.description}"]
        else:
            lines += _side_by_side(typed[each.key], each.description, width)
    if unknown := [key for key in values if not any(key in own for own in shown.values())]:
        lines += ["", "These are not settings, and would be refused:"]
        lines += [f"  {as_override(key, values[key])}" for key in unknown]
    return "\n".join(lines)


def _values_of(setting: Described, values: dict[str, Any]) -> dict[str, Any]:
    """One, but for the user's own code, which has a key for its name and for each argument."""
    own = {key: each for key, each in values.items() if f"{key}.".startswith(f"{setting.key}.")}
    if own:
        return own
    # A user's own config file may lack the key.
    field = setting.field
    default = field.default if field.default_factory is MISSING else field.default_factory()
    return {setting.key: _REQUIRED if default is MISSING else default}


def _side_by_side(overrides: list[str], description: str, width: int) -> list[str]:
    wrapped = textwrap.wrap(description, _WIDTH - width - 4, break_on_hyphens=False)
    if any(len(each) > width for each in overrides):
        wrapped = [""] * len(overrides) + wrapped
    rows = zip_longest(overrides, wrapped, fillvalue="")
    return [f"  {left:{width}}  {right}".rstrip() for left, right in rows]


def _choices(*groups: str) -> str:
    """The files of Hydra's config groups, the user's own among them."""
    loader = GlobalHydra.instance().config_loader()
    lines = (f"{group}: {', '.join(sorted(loader.get_group_options(group)))}" for group in groups)
    wrapper = textwrap.TextWrapper(_WIDTH, initial_indent="  ", subsequent_indent="    ")
    return _escaped("\n".join(map(wrapper.fill, lines)))


def _escaped(text: str) -> str:
    """Hydra passes the result through `string.Template`."""
    return text.replace("$", "$$")
