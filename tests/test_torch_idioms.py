"""What works on a plain torch module works on `trainer.agent.online`, on every learner.

Each idiom is applied through a callback, and again to plain modules in a textbook loop.
"""

import copy
from itertools import product
from operator import attrgetter

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector, parametrize, prune, vector_to_parameters

import dqn
from dqn.callbacks.hooks import Hooks
from dqn.networks.q_network import QNetwork
from dqn.training import paths
from tests.helpers import catch_loop
from tests.support.agents import record_calls
from tests.support.graphs import RecordedGraph, pretend_cuda

# With so large an eps, a step is nearly proportional to the gradient, and hides no wrong scale.
SETTINGS = ("recipe=cleanrl", "optimizer.eps=1", "optimizer.lr=0.5", "network.init=he")
SETTINGS += ("agent.target_sync_every_steps=104", "agent.batch_size=4")
IDIOMS, CHANGE_LAYERS = {}, set()


def idiom(function):
    """It takes the network and a list for what it sees. It may return what to do at each step."""
    IDIOMS[function.__name__] = function
    return function


def changes_layers(function):
    CHANGE_LAYERS.add(function.__name__)  # the target network has to have them too
    return idiom(function)


@idiom
def freezing(network, seen):
    network.conv1.requires_grad_(False)
    return lambda: network.head.hidden.requires_grad_(False)  # part of the way through


@changes_layers
def replacing(network, seen):
    network.relu1 = network.relu2 = nn.Tanh()
    network.head.hidden = nn.Sequential(nn.Linear(8, 5), nn.GELU(), nn.Linear(5, 16))


@changes_layers
def changing_a_layers_settings(network, seen):
    network.conv1.padding = (1, 1)
    network.conv3.padding, network.conv3.stride = (1, 1), (3, 3)


class Doubled(nn.Module):
    def forward(self, weight):
        return 2 * weight


@changes_layers
def parametrizing(network, seen):
    parametrize.register_parametrization(network.conv2, "weight", Doubled())


@idiom
def pruning(network, seen):
    prune.l1_unstructured(network.conv2, "weight", 0.5)
    prune.l1_unstructured(network.head.hidden, "weight", 0.5)


@idiom
def forward_hooks(network, seen):
    def log(module, inputs, outputs):
        if torch.is_grad_enabled():
            seen.append(outputs.float().norm().item())

    network.conv2.register_forward_hook(lambda _, x, y: y * (torch.arange(8) % 2)[:, None, None])
    network.conv3.register_forward_hook(log)


@idiom
def hooks_past_the_trunk(network, seen):
    network.head.output.register_forward_pre_hook(lambda _, inputs: inputs[0] * (1 + len(seen)))
    return lambda: seen.append(1.0)  # Python state, which a graph would freeze


@idiom
def a_hook_on_the_whole_network(network, seen):
    network.register_forward_hook(lambda _, inputs, q_values: q_values.tanh())


@idiom
def gradient_hooks(network, seen):
    network.conv1.weight.register_hook(lambda gradient: -gradient)
    network.conv2.bias.register_hook(lambda gradient: seen.append(gradient.norm().item()))


@idiom
def reading_gradients(network, seen):
    return lambda: seen.extend(each.grad.norm().item() for each in network.parameters())


@idiom
def weights_kept_anywhere(network, seen):
    pairs, own = list(network.named_parameters()), torch.optim.SGD(network.conv2.parameters(), 0.5)

    def step():
        own.step()
        for _, weight in pairs:
            weight.data.mul_(0.99)

    return step


@idiom
def as_one_vector(network, seen):
    def step():
        vector = parameters_to_vector(network.parameters()).detach()
        vector_to_parameters(0.99 * vector, network.parameters())

    return step


@idiom
def a_second_derivative(network, seen):
    def penalty(q_values):
        weights = [network.conv1.weight, network.conv3.weight, *network.head.hidden.parameters()]
        gradients = torch.autograd.grad(q_values.mean(), weights, create_graph=True)
        return 0.1 * sum(each.square().sum() for each in gradients)

    network.penalty = penalty


def together(name, *names):
    def apply(network, seen):
        steps = [IDIOMS[each](network, seen) for each in names]
        return lambda: [step() for step in steps if step]

    CHANGE_LAYERS.update([name] * any(each in CHANGE_LAYERS for each in names))
    GROUPS[name] = apply
    return set(names)


# Triton's interpreter takes seconds for an update, so it gets the whole table in two runs.
GROUPS = {}
LAYERS = together(
    "new layers and gradients",
    *("replacing", "changing_a_layers_settings", "parametrizing"),
    *("gradient_hooks", "reading_gradients", "a_second_derivative"),
)
together("all the rest", *(name for name in IDIOMS if name not in LAYERS))


class Applies(dqn.Callback):
    def __init__(self, name):
        self.name, self.seen = name, []

    def on_start(self, trainer):
        self.network = trainer.agent.online
        self.first = {key: each.clone() for key, each in self.network.state_dict().items()}
        torch.manual_seed(0)
        self.step = (IDIOMS | GROUPS)[self.name](self.network, self.seen)

    def on_step(self, trainer):
        if self.step and trainer.updates:
            self.step()

    def extra_loss(self, update):
        return getattr(self.network, "penalty", lambda _: None)(update.q_values)


def textbook(loop, first, name, batches):
    """The network after the same updates in plain torch, and what the idiom saw."""
    config, seen = loop.config, []
    online = QNetwork(config.network, config.preprocess, loop.envs.spaces)
    online.load_state_dict(first)
    target = copy.deepcopy(online)
    torch.manual_seed(0)
    step = (IDIOMS | GROUPS).get(name, lambda *_: None)(online, seen)
    target = copy.deepcopy(online) if name in CHANGE_LAYERS else target
    optimizer = torch.optim.Adam(online.parameters(), lr=0.5, eps=1)
    for number, (observations, actions, rewards, discounts, following) in enumerate(batches):
        with torch.no_grad():
            y = rewards + discounts * target(following).amax(dim=1)
        q_values = online(observations)
        loss = F.mse_loss(q_values[range(len(y)), actions], y)
        loss = loss + getattr(online, "penalty", lambda _: 0)(q_values)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if number == 0:
            with torch.no_grad():
                online(observations)  # which works out the pruned weights
                for key, weight in target.named_parameters():
                    weight.copy_(attrgetter(key)(online))
        if step:
            step()
    return online, seen


@pytest.fixture
def learner(request, monkeypatch):
    """Its setting, the updates to make, and the error to allow."""
    monkeypatch.setattr("dqn.accel.compiled.linear.MIN_WEIGHTS", 1)
    monkeypatch.setattr("dqn.accel.compiled.optimizer.MIN_WEIGHTS", 1)
    if request.param == "graphs":
        pretend_cuda(monkeypatch)
    if request.param != "triton":
        return f"learner={request.param.replace('graphs', 'torch')}", 5, 1e-3
    backend = pytest.importorskip("dqn.accel.triton.backend").TritonBackend
    if torch.cuda.is_available():
        pytest.skip("here Triton compiles for the GPU, and these runs are on the CPU")
    monkeypatch.setattr(backend, "DTYPE", torch.float16)  # the interpreter has no bfloat16
    monkeypatch.setattr(paths, "backend_for", lambda path: backend)
    return "optimizer.final_lr=0.5", 2, 0.03


def train(monkeypatch, setting, updates, callback):
    loop, batches = catch_loop(*SETTINGS, setting, callbacks=[callback]), []
    record_calls(monkeypatch, batches, loop.agent, "learn", lambda i, _: loop.replay.transitions(i))
    hooks = Hooks(loop, {"mine": callback})
    hooks.call("on_start")
    while loop.updates < updates:
        loop.step()
        hooks.call("on_step")
    return loop, batches


def distance(one, other):
    shared = [key for key in one if key in other and one[key].shape == other[key].shape]
    return torch.cat([(one[key] - other[key]).flatten() for key in shared]).norm()


@pytest.mark.slow_after(len(IDIOMS))
@pytest.mark.parametrize(
    ("learner", "name"),
    [*product(["compiled", "torch", "graphs"], IDIOMS), *product(["triton"], GROUPS)],
    indirect=["learner"],
)
def test_an_idiom_gives_what_plain_torch_gives(monkeypatch, learner, name):
    setting, updates, tolerance = learner
    loop, batches = train(monkeypatch, setting, updates, callback := Applies(name))
    plain, seen = textbook(loop, callback.first, name, batches)
    found, expected = loop.agent.online.state_dict(), plain.state_dict()

    assert found.keys() == expected.keys()
    assert callback.seen == pytest.approx(seen, rel=tolerance, abs=1e-6)
    error = distance(found, expected)
    assert error <= tolerance * distance(expected, callback.first)
    if name != "reading_gradients":  # so ignoring any other would have shown
        untouched = textbook(loop, callback.first, None, batches)[0].state_dict()
        assert distance(expected, untouched) > 5 * error


@pytest.mark.slow
@pytest.mark.parametrize("name", ["freezing", "reading_gradients", "pruning", "replacing"])
def test_a_capturable_callback_keeps_the_graphs_and_its_changes_renew_them(monkeypatch, name):
    pretend_cuda(monkeypatch)
    (callback := Applies(name)).capturable = True
    loop, batches = train(monkeypatch, "learner=torch", 7, callback)
    plain, seen = textbook(loop, callback.first, name, batches)
    assert loop.agent.user.uncaptured == []
    assert RecordedGraph.replays >= 5 + 4  # of reading the replay buffer, and of updates
    assert callback.seen == pytest.approx(seen, rel=1e-3)
    assert distance(loop.agent.online.state_dict(), plain.state_dict()) < 1e-3
