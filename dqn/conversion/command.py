"""Picks the reader and the writer that `dqn.convert` was asked for."""

from dataclasses import replace
from importlib.util import find_spec

from dqn.config import games
from dqn.config.settings import ConvertConfig
from dqn.conversion.importing import import_policy
from dqn.errors import UserError
from dqn.policies.policy import Policy, is_policy_file, load_policy, refuse_lfs_pointer
from dqn.storage.atomic import prepare_output
from dqn.storage.finding import find_policy


def convert(config: ConvertConfig) -> None:
    out, kind = config.out, config.out.suffix.lower()
    if kind not in (".safetensors", ".onnx"):
        raise UserError(f"out={out}: give a name ending in .safetensors or .onnx.")
    if kind == ".safetensors" and out.exists():
        raise UserError(f"out={out}: this file exists, and is never overwritten. Give a new name.")
    if kind == ".onnx" and not all(map(find_spec, ("onnxruntime", "onnxscript"))):
        raise UserError(f"out={out} needs the onnx extra. In a checkout: pip install -e '.[onnx]'")

    policy = _read(config)
    prepare_output(out)
    if kind == ".onnx":
        from dqn.conversion.exporting import export_onnx

        gap = export_onnx(policy, out)
        print(f"Wrote {out}. In onnxruntime its Q-values are within {gap:.0e} of the policy's.")
    else:
        policy.save(out)
        print(f"Wrote {out}. Score it with dqn.evaluate.")


def _read(config: ConvertConfig) -> Policy:
    source = find_policy(config.source, "source")
    if is_policy_file(source):
        for key in ("preprocess", "size", "color", "pixel_max", "part"):
            if getattr(config, key) is not None:
                raise UserError(
                    f"Leave out {key}=. {source} is a policy file, which stores its own settings."
                )
        policy = load_policy(source, network=config.network)
        if config.game is not None:
            policy.check_game(config.game)
        return policy
    refuse_lfs_pointer(source)
    if config.game is None:
        raise UserError(f"game must be given, as in game=Pong. {source} does not name one.")
    game = games.identify(config.game)
    policy, assumptions = import_policy(replace(config, source=source), game)
    print(f"Read a DQN for {games.title(game)}. It is assumed that", *assumptions, sep="\n  ")
    return policy
