"""The compiled learner computes what the torch learner does. Rerun by test_compiled_builds.py."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings

from dqn.accel.compiled.arena import Arena
from dqn.accel.compiled.backends import FusedBackend, LayerBackend
from dqn.accel.compiled.quantiles import QuantileLoss, fits_iqn_kernels, predict_iqn
from dqn.accel.compiled.support import MAX_SIDE
from dqn.algorithm.extensions.losses import quantile_loss
from dqn.augmentation import RandomShift
from dqn.callbacks.callback import Callback
from tests.learner_pairs import ADAM, RMSPROP, Pair, assert_near, cases, moments, restore, snapshot

NATURE = {"network.channels": [32, 64, 64], "network.hidden_units": 512, "agent.batch_size": 32}
EVERYTHING = {
    **{f"network.{key}": True for key in ("dueling", "noisy", "standardize_pixels")},
    **{f"optimizer.{key}": value for key, value in ADAM.items()},
    "network.head": "c51",
    "network.padding": "same",
    "network.layer_norm": True,
    "agent.double": True,
    "optimizer.max_gradient_norm": 0.01,
}
DER = {"network.trunk": "data_efficient", "network.channels": [32, 64, 64]}
each_backend = pytest.mark.parametrize("backend", [FusedBackend, LayerBackend])
each_optimizer = pytest.mark.parametrize("optimizer", [RMSPROP, ADAM], ids=["rmsprop", "adam"])


def prefixed(optimizer):
    return {f"optimizer.{key}": value for key, value in optimizer.items()}


def changes_of_weights(pair, before):
    """The compiled learner's and the torch learner's, by name."""
    now = (snapshot(learner)["online"] for learner in (pair.compiled, pair.torch))
    return [{name: each[name] - before[name] for name in before} for each in now]


def weights_of(learner):
    return {name: each.detach().clone() for name, each in learner.online.named_parameters()}


@each_backend
@settings(max_examples=25)
@given(cases())
@example((NATURE, "pong", (84, 84)))
@example((DER, "space_invaders", (84, 84)))
@example((EVERYTHING | DER, "mixed", (MAX_SIDE, 51, 3)))
@example((EVERYTHING | {"threads": 2}, "mixed", (MAX_SIDE, MAX_SIDE)))
def test_q_values_losses_and_gradients(backend, case):
    pair = Pair(*case, backend)
    indices = pair.replay.draw(150, np.random.default_rng(0))  # more than one pass holds
    with torch.no_grad():
        torch.manual_seed(0)
        found = pair.compiled.backend.predict(
            pair.compiled.online, pair.replay.stack_indices(indices)
        )
        torch.manual_seed(0)
        expected = pair.torch.online.predict(pair.replay.observations(indices))
    torch.testing.assert_close(found.q_values, expected.q_values, atol=1e-5, rtol=1e-5)

    torch.testing.assert_close(*pair.learn(), atol=1e-5, rtol=1e-4)
    # After one step, either optimizer's first moment is a fixed multiple of the gradient.
    assert_near(moments(pair.compiled, 0), moments(pair.torch, 0), share=1e-3)


@pytest.mark.parametrize("changes", [{}, EVERYTHING | {"threads": 2}], ids=["plain", "everything"])
def test_each_environment_acts_under_the_noise_that_torch_would_give_it(changes):
    pair = Pair(changes | {"network.noisy": True, "network.noise_scale": 2.0})
    indices = pair.replay.draw(15, np.random.default_rng(0)).repeat(10)  # more than one pass holds
    actions = []
    for learner in (pair.compiled, pair.torch):
        torch.manual_seed(0)
        actions.append(learner.q_values(indices).argmax(dim=1))
    assert torch.equal(*actions)
    assert (actions[0].view(10, 15) != actions[0][:15]).any(dim=0).all()


@pytest.mark.slow
@each_backend
@settings(max_examples=12)
@given(cases())
@example((NATURE, "space_invaders", (84, 84)))
def test_weights_and_moments_after_many_updates(backend, case):
    changes, kind, shape = case
    if changes.get("network.layer_norm"):  # which makes errors grow several times faster
        changes = changes | {"optimizer.lr": 1e-5}
    pair = Pair(changes, kind, shape, backend)
    before = weights_of(pair.torch)
    for vector_step in range(10):
        pair.learn(updates=2)
        if vector_step % 4 == 3:
            pair.compiled.sync_target()
            pair.torch.sync_target()
    # A sum within rounding of zero may fall on either side of a ReLU, and such errors then grow.
    assert_near(*changes_of_weights(pair, before), share=0.02)
    for which in (0, 1):
        assert_near(moments(pair.compiled, which), moments(pair.torch, which), share=0.02)


def shift_bias(learner, layer, shift):
    state = snapshot(learner)
    state["online"][f"{layer}.bias"][::2] += shift
    restore(learner, state)


@each_optimizer
@pytest.mark.slow_after(1)
@pytest.mark.parametrize("layer", ["conv3", "conv2", "conv1", "head.hidden"])
def test_units_that_die_and_come_back(optimizer, layer):
    # With quick decays, Adam's momentum is spent well within the time for which they are off.
    decays = {"gradient_decay": 0.6, "square_decay": 0.9} if optimizer is ADAM else {}
    pair = Pair(prefixed(optimizer | decays) | {"optimizer.lr": 1e-5}, "mixed")
    before, bias = weights_of(pair.torch), f"{layer}.bias"
    for shift, updates in [(0.25, 4), (-16, 60), (16, 4)]:
        for learner in (pair.compiled, pair.torch):
            shift_bias(learner, layer, shift)
        pair.learn(updates=updates)
        gradient = pair.torch.online.get_parameter(bias).grad[::2]
        assert gradient.any() == (shift > 0)
        for which in (0, 1):
            assert_near(moments(pair.compiled, which), moments(pair.torch, which), share=1e-3)
    del before[bias]  # the shifts rounded it
    assert_near(*changes_of_weights(pair, before), share=2e-3)


@each_optimizer
def test_features_that_come_back_with_no_save_between_get_the_decays_that_they_missed(optimizer):
    decays = {"gradient_decay": 0.6, "square_decay": 0.97} if optimizer is ADAM else {}
    pair = Pair(prefixed(optimizer | decays) | {"optimizer.lr": 1e-5}, "noise")
    frames, noise = pair.replay.frames.tensor, pair.replay.frames.tensor.clone()
    for shown, updates in [(noise, 3), (0 * noise, 45), (noise, 1)]:
        frames.copy_(shown)
        pair.learn(updates=updates)
        if not shown.any():
            assert pair.compiled.optimizer._kernel_state.owed_decays.max() > 5
    for which in (0, 1):
        found, expected = (moments(each, which) for each in (pair.compiled, pair.torch))
        # By column, or the features that were never off would hide the rest.
        by_feature = (dict(enumerate(each["head.hidden.weight"].T)) for each in (found, expected))
        assert_near(*by_feature, share=1e-3)


@pytest.mark.parametrize("changes", [{}, EVERYTHING], ids=["plain", "everything"])
@each_backend
def test_no_bit_depends_on_the_threads_on_a_save_or_on_being_restored(changes, backend):
    pair = Pair(changes, "mixed", backend=backend)
    alone, shared = pair.compiled, pair.another_compiled(threads=3)
    restored = pair.another_compiled()
    for _ in range(8):
        pair.learn(alone, shared, restored, updates=3)
        state, restored = snapshot(restored), pair.another_compiled()
        restore(restored, state)
    first, *others = map(snapshot, (alone, shared, restored))
    torch.testing.assert_close(others, [first] * 2, atol=0, rtol=0)


@each_optimizer
def test_each_learner_goes_on_from_the_others_state(optimizer):
    pair = Pair(EVERYTHING | prefixed(optimizer))
    for source, heir in [(pair.compiled, pair.torch), (pair.torch, pair.compiled)]:
        pair.learn(source, updates=3)
        state = snapshot(source)
        restore(heir, state)
        torch.testing.assert_close(snapshot(heir), state, atol=0, rtol=0)
        pair.learn()
        torch.testing.assert_close(snapshot(heir), snapshot(source), atol=1e-6, rtol=1e-3)


class GuardedArena:
    """Puts bytes of 0xFF around each buffer: a NaN or -1 to read, and a write shows."""

    GUARD_BYTES = 4096

    def __init__(self, patch):
        self.guards, allocate = [], Arena.allocate

        def guarded(arena, *shape, dtype=np.float32):
            size = int(np.prod(shape)) * np.dtype(dtype).itemsize
            whole = allocate(arena, size + 2 * self.GUARD_BYTES, dtype=np.uint8)
            before, buffer, after = np.split(whole, [self.GUARD_BYTES, self.GUARD_BYTES + size])
            before[:] = after[:] = 0xFF
            self.guards += [before, after]
            return buffer.view(dtype).reshape(shape)

        patch.setattr(Arena, "allocate", guarded)


@each_backend
@settings(max_examples=12)
@given(cases())
@example(({"network.padding": "same"}, "noise", (20, 12)))
@example((NATURE | EVERYTHING, "noise", (84, 84)))
@example((DER | EVERYTHING, "noise", (84, 84)))
@example((EVERYTHING, "noise", (MAX_SIDE, MAX_SIDE, 3)))
def test_the_kernels_stay_inside_every_buffer_and_read_sparse_frames_alike(backend, case):
    pair = Pair(*case, backend)
    with pytest.MonkeyPatch.context() as patch:
        arena, guarded = GuardedArena(patch), pair.another_compiled(is_sparse=True)
    frames = pair.replay.frames.tensor.clone()
    pair.learn(pair.compiled, guarded, updates=2)
    guarded.q_values(pair.replay.draw(300, np.random.default_rng(0)))
    torch.testing.assert_close(snapshot(guarded), snapshot(pair.compiled), atol=0, rtol=0)
    assert len(arena.guards) > 100
    assert all((guard == 0xFF).all() for guard in arena.guards)
    assert torch.equal(frames, pair.replay.frames.tensor)


FRAMES, INDICES = np.zeros((9, 44, 52), np.uint8), np.zeros((8, 4), np.int64)


@pytest.mark.parametrize(
    ("frames", "indices", "message"),
    [
        (FRAMES.astype(np.float32), INDICES, "uint8 frames"),
        (np.zeros((9, 52, 44), np.uint8), INDICES, r"of shape \(44, 52\)"),
        (FRAMES[::2], INDICES, "contiguous"),
        (FRAMES, INDICES.astype(np.int32), "int64 indices"),
        (FRAMES, INDICES[:, :3], r"indices \[B, 4\]"),
        (FRAMES, INDICES[:0], r"indices \[B, 4\]"),
        (FRAMES, INDICES + 9, "of 9 frames, got 9 to 9"),
        (FRAMES, INDICES - 1, "of 9 frames, got -1 to -1"),
        (FRAMES, np.zeros((9, 4), np.int64), "at most 8 observations"),
    ],
)
def test_what_would_take_a_kernel_out_of_bounds_is_refused(frames, indices, message):
    learner = Pair().compiled
    with pytest.raises(ValueError, match=message):
        learner.backend._compiled[learner.online].predict(frames, indices)


@pytest.mark.parametrize("own_fractions", [False, True], ids=["qrdqn", "iqn"])
def test_the_quantile_loss_and_its_two_derivatives_equal_the_plain_ones(own_fractions):
    torch.manual_seed(0)
    quantiles, targets = (2 * torch.randn(5, 37)).requires_grad_(), 2 * torch.randn(5, 19)
    fractions, weights = torch.rand((5, 37) if own_fractions else (37,)), torch.rand(5)

    def differentiated(loss):
        values = loss(quantiles, fractions, targets)
        [slopes] = torch.autograd.grad(values, quantiles, weights, retain_graph=True)
        [again] = torch.autograd.grad(values, quantiles, weights, create_graph=True)
        return values, slopes, torch.autograd.grad(again.square().sum(), quantiles)

    torch.testing.assert_close(*map(differentiated, (QuantileLoss.apply, quantile_loss)))


def iqn_pair(samples=64, units=256, **changes):
    sizes = {"network.iqn_samples": samples, "network.hidden_units": units}
    changes |= {"network.head": "iqn", "network.channels": [16, 32, 40], **sizes}
    pair = Pair(changes, "mixed", backend=LayerBackend)
    assert fits_iqn_kernels(pair.compiled.online.head)
    return pair


@pytest.mark.parametrize(("samples", "units"), [(64, 256), (1, 128), (19, 384)])
def test_iqn_learns_as_on_torch_with_any_number_of_threads(samples, units):
    pair = iqn_pair(samples, units)
    shared = pair.another_compiled(threads=3)
    found, expected, _ = pair.learn(pair.compiled, pair.torch, shared)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    assert_near(moments(pair.compiled, 0), moments(pair.torch, 0), share=1e-3)
    torch.testing.assert_close(snapshot(shared), snapshot(pair.compiled), atol=0, rtol=0)


@pytest.mark.parametrize("twice", [False, True], ids=["first derivative", "second"])
def test_iqn_gives_a_callback_the_gradient_of_features_that_are_off(twice):
    agent = iqn_pair().compiled
    head, team = agent.online.head.eval(), agent.backend._workspace.team
    features = torch.randn(3, agent.online.num_features).relu().requires_grad_()

    def differentiated(prediction):
        loss = prediction.outputs.square().sum()
        [slopes] = torch.autograd.grad(loss, features, create_graph=twice)
        return (
            torch.autograd.grad(slopes.square().sum(), head.embedding.weight) if twice else slopes
        )

    found = differentiated(predict_iqn(head, features, team, visits_zeros=True))
    torch.testing.assert_close(found, differentiated(head(features)))


@pytest.mark.parametrize("layer", ["", "embedding", "dense", "dense.hidden"])
def test_a_hook_on_a_layer_of_iqn_is_called(layer):
    pair, calls = iqn_pair(), []
    hooked = pair.compiled.online.head.get_submodule(layer)
    hooked.register_forward_hook(lambda *_: calls.append(layer))
    pair.learn(pair.compiled)
    assert calls == [layer]


class SeesBatches(Callback):
    affects_result = False

    def __init__(self):
        self.seen = []

    def after_update(self, update):
        self.seen.append((update.batch.observations, update.batch.next_observations))


@pytest.mark.parametrize(
    ("changes", "pixels"),
    [
        ({"network.padding": "same", "agent.double": True, "agent.batch_size": 70}, 4),
        (DER | {"threads": 2}, 1),
        ({"network.layer_norm": True}, 60),  # further than the frame is wide
    ],
)
def test_the_kernels_shift_a_batch_as_the_callback_does(changes, pixels):
    watcher = SeesBatches()
    pair = Pair(changes, "mixed", callbacks=[RandomShift(pixels, intensity=0.2), watcher])
    torch.testing.assert_close(*pair.learn(updates=2), atol=1e-5, rtol=1e-4)
    assert_near(moments(pair.compiled, 0), moments(pair.torch, 0), share=2e-3)
    torch.testing.assert_close(watcher.seen[:2], watcher.seen[2:], atol=0, rtol=0)


def test_a_target_that_is_copied_after_each_update_spares_double_dqn_a_pass():
    agent = Pair({"agent.double": True, "agent.target_tau": 1.0}).torch
    batch, passes = agent.replay.transitions(agent.replay.draw(8, np.random.default_rng(0))), []
    for network in (agent.online, agent.target):
        network.register_forward_hook(lambda *_: passes.append(1))
    spared = agent.targets(batch)
    agent.user.grant_access()  # after which a callback might change one network alone
    assert torch.equal(spared, agent.targets(batch))
    assert len(passes) == 1 + 2


def test_a_target_that_follows_every_update_is_saved_and_restored():
    pair = Pair({"agent.double": True, "agent.target_tau": 1.0})
    for _ in range(3):
        torch.testing.assert_close(*pair.learn(), atol=1e-5, rtol=1e-4)
        for agent in (pair.compiled, pair.torch):
            agent.backend.move_target(1.0)
        state = snapshot(pair.compiled)
        torch.testing.assert_close(state["target"], state["online"], atol=0, rtol=0)
        restore(pair.compiled, state)
