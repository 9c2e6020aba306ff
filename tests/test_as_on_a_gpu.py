"""What users' code would meet only on a GPU, checked without one."""

import pytest
import torch

import dqn
from dqn.accel.torch_backend import TorchBackend
from dqn.system import devices
from dqn.system.torch_state import switches_restored
from tests.helpers import fit
from tests.support.graphs import RecordedGraph, pretend_cuda
from tests.support.resuming import VECTORS


class GreedyInInferenceMode(dqn.Callback):
    @torch.inference_mode()
    def choose_actions(self, trainer, choice):
        return choice.q_values.argmax(1)


class KeepsInputs(dqn.Callback):
    def on_start(self, trainer):
        self._inputs = []
        trainer.agent.online.register_forward_pre_hook(self._keep)

    def _keep(self, network, inputs):
        self._inputs.append((inputs[0], inputs[0].clone()))


@pytest.mark.slow
def test_a_callback_in_inference_mode_may_be_the_first_to_use_a_graph(tmp_path, monkeypatch):
    pretend_cuda(monkeypatch)
    run = fit(tmp_path, callbacks=[GreedyInInferenceMode()], base=VECTORS)
    assert run.summary["status"] == "finished" and RecordedGraph.replays > 0


@pytest.mark.slow
def test_no_graph_overwrites_an_input_that_a_hook_has_kept(tmp_path, monkeypatch):
    pretend_cuda(monkeypatch)
    monkeypatch.setattr(TorchBackend, "_reads_by_graphs", True)
    fit(tmp_path, callbacks=[callback := KeepsInputs()], base=VECTORS)
    assert len(callback._inputs) > 100
    assert all(torch.equal(kept, copy) for kept, copy in callback._inputs)


def test_seeding_a_gpu_also_seeds_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "default_generators", [gpu := torch.Generator()])
    with torch.random.fork_rng([]):
        devices.seed_device(torch.device("cuda"), 123)
        assert gpu.initial_seed() == torch.initial_seed() == 123


def test_the_callers_cuda_autocast_is_off_within_and_then_restored():
    torch.set_autocast_enabled("cuda", True)
    try:
        with switches_restored():
            assert not torch.is_autocast_enabled("cuda")
        assert torch.is_autocast_enabled("cuda")
    finally:
        torch.set_autocast_enabled("cuda", False)
