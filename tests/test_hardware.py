import re
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
import torch

from dqn.errors import UserError
from dqn.replay.buffer import ReplayLayout
from dqn.system import cgroups, devices
from dqn.training import placement
from tests.helpers import CPU, catch_loop, settings

GB = 10**9
CUDA = torch.device("cuda")
MILLION_STEPS = ReplayLayout(1_000_000, 16, (84, 84), 4, 1, 27_000)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes control group files for a machine with 64 cores and 100 GB free."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GB))
    monkeypatch.setattr(psutil, "Process", lambda: SimpleNamespace(cpu_affinity=lambda: range(64)))
    monkeypatch.setattr(psutil, "cpu_count", lambda: 64)

    def write(membership, files):
        files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
        for name, content in {"proc/self/cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        return cgroups.free_memory_bytes(tmp_path), cgroups.usable_cores(tmp_path)

    return write


def test_no_limits(machine):
    files = {"memory.max": "max", "memory.current": GB, "cpu.max": "max 100000"}
    assert machine("0::/", files) == (100 * GB, 64)


def test_a_parent_groups_limits_count_and_idle_cache_is_free(machine):
    files = {
        "job/step/memory.max": "max",
        "job/memory.max": 8 * GB,
        "job/memory.current": 5 * GB,
        "job/memory.stat": f"anon 7\ninactive_file {GB}",
        "job/cpu.max": "250000 100000",
    }
    assert machine("0::/job/step", files) == (4 * GB, 3)


def test_version_1_in_a_container_that_sees_only_its_own_group(machine):
    files = {
        "memory/memory.limit_in_bytes": 4 * GB,
        "memory/memory.usage_in_bytes": GB,
        "cpu,cpuacct/cpu.cfs_quota_us": 200_000,
        "cpu,cpuacct/cpu.cfs_period_us": 100_000,
    }
    assert machine("4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc", files) == (3 * GB, 2)


def place(monkeypatch, room, layout=MILLION_STEPS):
    monkeypatch.setattr(devices, "room_for_replay", lambda device: room)
    return placement.place_replay(layout, settings("game=Pong"))


def test_replay_goes_on_the_card_if_it_fits_and_else_in_host_memory(monkeypatch):
    assert place(monkeypatch, {CUDA: 8 * GB, CPU: 50 * GB}) == CUDA
    assert place(monkeypatch, {CUDA: 7 * GB, CPU: 50 * GB}) == CPU


def test_replay_stays_on_the_host_if_asked_to(monkeypatch):
    monkeypatch.setattr(devices, "room_for_replay", lambda device: {device: 8 * GB})
    for asked, expected in ((False, CUDA), (True, CPU)):
        config = replace(settings("game=Pong", f"replay.on_host={asked}"), device="cuda")
        assert placement.place_replay(MILLION_STEPS, config) == expected


def test_an_apple_gpu_gets_no_ring_too_large_for_it_to_index(monkeypatch):
    monkeypatch.setattr(devices, "free_memory_bytes", lambda: 64 * GB)
    config = replace(settings("game=Pong"), device="mps")
    assert placement.place_replay(MILLION_STEPS, config) == CPU
    assert placement.place_replay(replace(MILLION_STEPS, capacity=100_000), config).type == "mps"


def test_where_it_fits_nowhere_the_error_gives_the_bytes_and_an_override_that_fits(monkeypatch):
    room = {CUDA: 2 * GB, CPU: 3 * GB}
    with pytest.raises(UserError) as caught:
        place(monkeypatch, room)
    assert re.search(r"needs 7,0.*2,000,000,000 bytes.*3,000,000,000 bytes", str(caught.value))
    capacity = int(re.search(r"Use replay.capacity=(\d+)", str(caught.value))[1])
    assert capacity > 350_000
    assert place(monkeypatch, room, replace(MILLION_STEPS, capacity=capacity)) == CPU


def test_replay_is_no_larger_than_the_run():
    assert catch_loop("replay.capacity=1e9", "steps=1000").replay.nbytes < 1100 * 36 * 36


@pytest.mark.parametrize(
    ("features", "precision"),
    [
        ({"avx2": True, "avx512_f": True, "avx512_bf16": False}, "float32"),
        ({"avx512_bf16": True}, "bfloat16"),
        ({"amx_bf16": True}, "bfloat16"),
    ],
)
def test_auto_precision_takes_bfloat16_only_where_it_is_native(monkeypatch, features, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert settings.__wrapped__("game=Pong", "device=cpu", "learner=torch").precision == precision
    assert settings.__wrapped__("game=Pong", "device=cpu").precision == "float32"  # compiled
    assert settings.__wrapped__("game=Pong", "precision=float32").precision == "float32"
