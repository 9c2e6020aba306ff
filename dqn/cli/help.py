"""The generated parts of `--help`, which the templates in `conf/` call as OmegaConf resolvers."""

import ast
import inspect
import sys
import textwrap
from dataclasses import MISSING, is_dataclass
from functools import cache
from itertools import pairwise, zip_longest
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

from dqn.config.validation import as_dict, as_override, fields_of, flatten

_WIDTH = 100
_KEY_WIDTH = 34  # a longer key=value gets a line of its own


def register_help(schema: type) -> None:
    """Defines `${help.settings:}` and `${help.choices:GROUP,...}` for this command."""

    def settings(*, _root_: DictConfig) -> str:
        composed = OmegaConf.masked_copy(_root_, [str(key) for key in _root_ if key != "hydra"])
        values = flatten(as_dict(composed, resolve="--resolve" in sys.argv))
        return _table(schema, values).replace("$", "$$")  # Hydra treats it as a `string.Template`

    OmegaConf.register_new_resolver("help.settings", settings, replace=True)
    OmegaConf.register_new_resolver("help.choices", _choices, replace=True)


def descriptions(schema: type) -> dict[str, str]:
    """For each setting and each group of settings, the string under its field."""
    found = {}
    for key, owner, field in fields_of(schema):
        declares = next(each for each in owner.__mro__ if field.name in each.__annotations__)
        found[key] = _field_strings(declares.__module__).get((declares.__name__, field.name), "")
    return found


@cache
def _field_strings(module: str) -> dict[tuple[str, str], str]:
    """By class and field. Python does not keep these strings, so they are read from the source."""
    found = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        for pair in pairwise(node.body if isinstance(node, ast.ClassDef) else ()):
            match node, *pair:
                case ast.ClassDef(owner), ast.AnnAssign(ast.Name(name)), ast.Expr(
                    ast.Constant(text)
                ):
                    found[owner, name] = " ".join(str(text).split())
    return found


def _table(schema: type, values: dict[str, Any]) -> str:
    """Each setting as it would be typed, beside its description. `values` are by dotted key."""
    lines = ["Settings, with their values for this command. Change any of them with key=value."]
    if "???" in values.values():
        lines.append("A setting whose value is ??? must be given.")
    lines.append("")
    described = descriptions(schema)
    for key, _, field in fields_of(schema):
        if is_dataclass(field.type):
            lines += ["", f"{key}: {described[key]}"]
            continue
        # The user's own code has a key for its name and one for each argument.
        own = [each for each in values if f"{each}.".startswith(f"{key}.")]
        typed = [as_override(each, values.pop(each)) for each in own]
        typed = typed or [as_override(key, "???" if field.default is MISSING else field.default)]
        wrapped = textwrap.wrap(described[key], _WIDTH - _KEY_WIDTH - 4, break_on_hyphens=False)
        if max(map(len, typed)) > _KEY_WIDTH:
            wrapped = [""] * len(typed) + wrapped
        rows = zip_longest(typed, wrapped, fillvalue="")
        lines += [f"  {left:{_KEY_WIDTH}}  {right}".rstrip() for left, right in rows]
    if values:
        lines += ["", "These are not settings, and would be refused:"]
        lines += [f"  {as_override(*item)}" for item in values.items()]
    return "\n".join(lines)


def _choices(*groups: str) -> str:
    """The files of Hydra's config groups, including the user's own."""
    loader = GlobalHydra.instance().config_loader()
    lines = (f"{group}: {', '.join(sorted(loader.get_group_options(group)))}" for group in groups)
    wrapper = textwrap.TextWrapper(_WIDTH, initial_indent="  ", subsequent_indent="    ")
    return "\n".join(map(wrapper.fill, lines)).replace("$", "$$")
