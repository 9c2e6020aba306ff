"""Weights from people's own scripts, against the plain torch networks that they came from."""

import zipfile

import pytest
import safetensors.torch
import torch
from stable_baselines3 import DQN
from torch import nn

import dqn
from dqn.errors import UserError
from tests.support.conversion import assert_same_q_values, converted, sb3_env


class Theirs(nn.Module):
    """Its layers are declared out of order, and their names sort out of order too."""

    def __init__(self, channels=4, paper=2015, size=84):
        super().__init__()
        layers = [nn.Conv2d(channels, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU()]
        layers += [nn.Conv2d(32, 8, 3), nn.ReLU()] * (paper == 2015)
        self.actions = nn.Linear(32, 6)
        self.trunk = nn.Sequential(*layers, nn.Flatten())
        self.fc = nn.Linear(self.trunk(torch.zeros(1, channels, size, size)).shape[1], 32)

    def forward(self, pixels):
        return self.actions(self.fc(self.trunk(pixels)).relu())


def prefixed(prefix, network):
    return {prefix + name: each for name, each in network.state_dict().items()}


def checkpoint(network):
    optimizer = torch.optim.SGD(network.parameters(), lr=0, momentum=0.9)
    network(torch.ones(1, 4, 84, 84)).sum().backward()
    optimizer.step()
    target = Theirs().state_dict()
    return {
        "step": 7,
        "target": target,
        "model": network.state_dict(),
        "opt": optimizer.state_dict(),
    }


SAVES = {
    "bare.pt": lambda net, path: torch.save(net.state_dict(), path),
    "nested.pth.tar": lambda net, path: torch.save(checkpoint(net), path),
    "parallel.pt": lambda net, path: torch.save(prefixed("module.", net), path),
    "compiled.pt": lambda net, path: torch.save({"q": prefixed("_orig_mod.", net)}, path),
    "two.pt": lambda net, path: torch.save(
        prefixed("net.tgt.", Theirs()) | prefixed("net.online.", net), path
    ),
    "old.dat": lambda net, path: torch.save(
        net.state_dict(), path, _use_new_zipfile_serialization=False
    ),
    "sorted.safetensors": lambda net, path: safetensors.torch.save_file(net.state_dict(), path),
}


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("name", SAVES)
def test_a_state_dict_keeps_its_q_values_however_it_was_saved(tmp_path, capsys, name):
    SAVES[name](network := Theirs(), tmp_path / name)
    policy = converted(tmp_path / name, "Pong", preprocess="opencv")
    assert_same_q_values(policy, lambda observations: network(observations / 255))
    said = capsys.readouterr().out
    for words in ("trunk.4, ", "4 grey frames of 84x84", "pixel_max=1", "preprocess=opencv"):
        assert words in said


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("shape", "options", "as_input"),
    [
        ({"paper": 2013}, {}, lambda observations: observations / 255),
        (
            {"size": 64},
            {"size": (64, 64), "pixel_max": 255},
            lambda observations: observations.float(),
        ),
        ({"channels": 3}, {"color": "grey"}, lambda observations: observations / 255),
        ({"channels": 6}, {"color": "rgb"}, lambda s: s.movedim(4, 2).flatten(1, 2) / 255),
    ],
)
def test_other_networks_and_inputs(tmp_path, shape, options, as_input):
    network = Theirs(**shape)
    with torch.no_grad():
        network.trunk[0].weight /= options.get("pixel_max", 1)
    torch.save(network.state_dict(), tmp_path / "a.pt")
    policy = converted(tmp_path / "a.pt", "Pong", preprocess="standard", **options)
    assert_same_q_values(policy, lambda observations: network(as_input(observations)))


@pytest.mark.slow
def test_a_stable_baselines3_file_unpacked_or_packed_again(tmp_path):
    model = DQN("CnnPolicy", sb3_env("pong"), buffer_size=5)
    with torch.no_grad():
        model.q_net_target.q_net[0].bias += 1
    model.save(tmp_path / "model.zip")
    with (
        zipfile.ZipFile(tmp_path / "model.zip") as old,
        zipfile.ZipFile(tmp_path / "b.zip", "w") as new,
    ):
        new.writestr("__MACOSX/model/._policy.pth", "")
        for name in old.namelist():
            new.writestr(f"model/{name}", old.read(name))
        old.extract("policy.pth", tmp_path)
    for name, options in [("b.zip", {}), ("policy.pth", {"preprocess": "sb3"})]:
        policy = converted(tmp_path / name, "Pong", tmp_path / f"{name}.safetensors", **options)
        assert_same_q_values(policy, model.q_net)


def test_of_two_networks_one_has_to_be_named(tmp_path):
    first, second = Theirs(), Theirs()
    torch.save({"a": first.state_dict(), "b": second.state_dict()}, tmp_path / "two.pt")
    with pytest.raises(UserError, match="part=a or part=b"):
        converted(tmp_path / "two.pt", "Pong", preprocess="sb3")
    policy = converted(tmp_path / "two.pt", "Pong", preprocess="sb3", part="b")
    assert_same_q_values(policy, lambda observations: second(observations / 255))


@pytest.mark.parametrize(
    ("tensors", "options", "message"),
    [
        (lambda: Theirs().state_dict(), {"preprocess": None}, "Add one of preprocess="),
        (lambda: Theirs(channels=3).state_dict(), {}, "color=grey or color=rgb"),
        (lambda: Theirs(size=64).state_dict(), {}, r"do not fit size=\[84, 84\]"),
        (lambda: Theirs().state_dict() | {"bn.running_mean": torch.ones(3)}, {}, "running_mean"),
        (lambda: Theirs().state_dict() | prefixed("v.", nn.Linear(32, 1)), {}, r"v.weight \[1, 32"),
        (lambda: Theirs().state_dict() | {"fc.bias": torch.full([32], torch.nan)}, {}, "finite"),
        (lambda: Theirs().state_dict(), {"part": "net"}, "no such part"),
    ],
)
def test_what_is_ambiguous_or_unknown_is_never_guessed(tmp_path, tensors, options, message):
    torch.save(tensors(), tmp_path / "a.pt")
    with pytest.raises(UserError, match=message):
        converted(tmp_path / "a.pt", "Pong", **{"preprocess": "sb3"} | options)


def test_a_git_lfs_pointer_is_recognised(tmp_path):
    path = tmp_path / "a.safetensors"
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    for read in (dqn.load_policy, lambda path: converted(path, "Pong")):
        with pytest.raises(UserError, match="git lfs pull"):
            read(path)
