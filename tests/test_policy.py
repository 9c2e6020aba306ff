import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from safetensors import safe_open

from dqn.environments.spec import Spaces
from dqn.errors import UserError
from dqn.evaluation.rollouts import play
from dqn.networks.q_network import QNetwork
from dqn.policies.policy import load_policy, make_policy
from dqn.system.seeding import RngStream
from tests.helpers import CPU, settings
from tests.support.policies import VERSION_1


def edited(tmp_path, edit):
    with safe_open(VERSION_1, "pt") as file:
        metadata, weights = json.loads(file.metadata()["dqn"]), file.get_tensors()
    edit(metadata)
    path = tmp_path / "edited.safetensors"
    safetensors.torch.save_file(weights, path, {"dqn": json.dumps(metadata)})
    return path


@pytest.mark.parametrize(
    ("name", "q_values"),
    [
        ("policy_v1", [0.21583, 0.081819, 0.24409, 0.078037]),
        ("policy_v1_quick", [-0.032526, 0.193578, 0.087963, 0.0284]),
    ],
)
def test_a_version_1_file_opens_and_plays(name, q_values):
    policy = load_policy(VERSION_1.with_stem(name), CPU)
    stack = (np.arange(4 * 36 * 36) % 251).astype(np.uint8).reshape(1, 4, 36, 36)
    assert policy.q_values(stack)[0].tolist() == pytest.approx(q_values, abs=1e-5)
    [episode] = play(policy, 1, seed=0, stream=RngStream.EVALUATION, num_envs=1)
    assert (policy.info.game, policy.info.steps, episode.steps) == ("breakout", 400, 100)


def test_q_values_do_not_depend_on_the_rest_of_the_batch():
    policy = load_policy(VERSION_1, CPU)
    config, spaces = settings("game=Pong"), Spaces(4, (84, 84), "uint8")
    info = replace(policy.info, network=config.network, preprocess=config.preprocess, spaces=spaces)
    policy = make_policy(info, QNetwork(info.network, info.preprocess, spaces).state_dict(), CPU)
    observations = np.random.default_rng(0).integers(256, size=(11, 4, 84, 84), dtype=np.uint8)
    one_by_one = [policy.q_values(stack[None])[0] for stack in observations]
    np.testing.assert_array_equal(policy.q_values(observations), one_by_one)


def test_floats_from_0_to_1_are_taken_as_bytes_and_other_inputs_are_refused():
    policy = load_policy(str(VERSION_1))
    observations = np.random.default_rng(0).integers(256, size=(2, 4, 36, 36), dtype=np.uint8)
    np.testing.assert_array_equal(
        policy.q_values(observations / 255), policy.q_values(observations)
    )
    assert policy.act(observations[1]) == policy.q_values(observations)[1].argmax()
    with pytest.raises(ValueError, match=r"floats in \[0, 1\], got float32 from 0.0 to 255.0"):
        policy.q_values(observations.astype(np.float32))
    with pytest.raises(ValueError, match=r"\(4, 36, 36\), got an array of shape \(4, 36, 36\)"):
        policy.q_values(observations[0])


def test_saving_keeps_everything(tmp_path):
    policy = load_policy(VERSION_1, CPU)
    policy.save(tmp_path / "copy.safetensors")
    copy = load_policy(tmp_path / "copy.safetensors", CPU)
    assert copy.info == policy.info
    torch.testing.assert_close(
        copy.network.state_dict(), policy.network.state_dict(), atol=0, rtol=0
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda metadata: metadata.update(format_version=99), "version 99.*Upgrade"),
        (lambda metadata: metadata.update(game="combat"), "cannot play"),
        (lambda metadata: metadata.pop("protocol"), "protocol"),
        (lambda metadata: metadata["network"].update(hidden_units=10**12), "size mismatch"),
        (lambda metadata: metadata["network"].update(hidden_units=10**30), "damaged"),
        (lambda metadata: metadata["preprocess"].update(size=[10**6, 10**6]), "size"),
        (lambda metadata: metadata["spaces"].update(picture_shape=[10**6, 10**6]), "mismatch"),
    ],
)
def test_wrong_metadata_is_refused(tmp_path, edit, message):
    with pytest.raises(UserError, match=message):
        load_policy(edited(tmp_path, edit), CPU)


@pytest.mark.parametrize(
    "content",
    [b"", b"text", VERSION_1.read_bytes()[:-10], safetensors.torch.save({"w": torch.ones(1)})],
    ids=["empty", "text", "cut off", "another program's"],
)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(UserError, match="not a policy file"):
        load_policy(tmp_path / "file", CPU)
