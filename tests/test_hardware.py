import copy
import re
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
import torch
from torch.overrides import TorchFunctionMode

import dqn
from dqn.accel.compiled import processor
from dqn.accel.space_to_depth import accelerate
from dqn.environments.spec import probe
from dqn.errors import UserError
from dqn.replay.layout import ReplayLayout
from dqn.system import cgroups, devices
from dqn.system.gpu_errors import is_users_gpu_error
from dqn.training import placement
from tests.helpers import CPU, catch_loop, settings
from tests.support.networks import calibrated

GB = 10**9
CUDA = torch.device("cuda")
MILLION_STEPS = ReplayLayout(1_000_000, 16, (84, 84), 4, 1, 27_000)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes control group files for a machine with 64 cores and 100 GB free."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GB))
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(64), raising=False)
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


def place(monkeypatch, room, layout=MILLION_STEPS, game="Pong"):
    monkeypatch.setattr(devices, "room_for_replay", lambda *_: room)
    return placement.place_replay(layout, settings(f"game={game}"))


def test_replay_goes_on_the_gpu_if_it_fits_and_else_in_host_memory(monkeypatch):
    assert place(monkeypatch, {CUDA: 8 * GB, CPU: 50 * GB}) == CUDA
    assert place(monkeypatch, {CUDA: 7 * GB, CPU: 50 * GB}) == CPU


def test_replay_stays_on_the_host_if_asked_to(monkeypatch):
    monkeypatch.setattr(devices, "room_for_replay", lambda device, *_: {device: 8 * GB})
    for asked, expected in ((False, CUDA), (True, CPU)):
        config = replace(settings("game=Pong", f"replay.on_host={asked}"), device="cuda")
        assert placement.place_replay(MILLION_STEPS, config) == expected


def test_an_apple_gpu_gets_no_ring_too_large_for_it_to_index(monkeypatch):
    monkeypatch.setattr(devices, "free_memory_bytes", lambda: 64 * GB)
    config = replace(settings("game=Pong"), device="mps")
    assert placement.place_replay(MILLION_STEPS, config) == CPU
    assert placement.place_replay(replace(MILLION_STEPS, capacity=100_000), config).type == "mps"


def test_where_it_fits_nowhere_the_error_gives_the_bytes_and_an_override_that_fits(monkeypatch):
    room = {CUDA: 2 * GB, CPU: GB}
    assert place(monkeypatch, room) == CPU  # Pong's quiet screens fit
    with pytest.raises(UserError) as caught:
        place(monkeypatch, room, game="Zaxxon")
    assert re.search(r"needs about .*2,000,000,000 bytes.*1,000,000,000 bytes", str(caught.value))
    capacity = int(re.search(r"Use replay.capacity=(\d+)", str(caught.value))[1])
    assert capacity > 60_000
    assert place(monkeypatch, {CPU: GB}, replace(MILLION_STEPS, capacity=capacity), "Zaxxon") == CPU


def test_replay_is_no_larger_than_the_run():
    assert catch_loop("replay.capacity=1e9", "steps=1000").replay.layout.size < 1100


@pytest.mark.parametrize(
    ("features", "precision"),
    [
        ({"avx2": True, "avx512_f": True, "avx512_bf16": False}, "float32"),
        ({"avx512_bf16": True}, "bfloat16"),
        ({"amx_bf16": True}, "bfloat16"),
    ],
)
def test_the_fastest_precision_takes_bfloat16_only_where_it_is_native(
    monkeypatch, features, precision
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert settings.__wrapped__("game=Pong", "device=cpu", "recipe=btr").precision == precision
    assert settings.__wrapped__("game=Pong", "device=cpu").precision == "float32"
    assert settings.__wrapped__("game=Pong", "precision=float32").precision == "float32"


@pytest.mark.parametrize(
    ("said", "fix"),
    [
        ("The NVIDIA driver on your system is too old (found version 12020).", "whl/cu126"),
        ("CUDA error: no kernel image is available for execution on the device", "whl/cu126"),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "Another process"),
        ("CUDA error: out of memory", "nvidia-smi"),
    ],
)
def test_a_gpu_that_is_counted_but_cannot_run_a_kernel_gets_its_fix(monkeypatch, said, fix):
    def ones(*_, **__):
        raise RuntimeError(f"{said}\nCUDA kernel errors might be asynchronously reported")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    with pytest.raises(UserError, match=f"(?s){re.escape(said)}.*{fix}.*device=cpu"):
        devices.pick_device("auto")
    assert is_users_gpu_error(RuntimeError(said))
    assert not is_users_gpu_error(RuntimeError("CUDA error: an illegal memory access"))


def test_an_error_of_the_gpu_is_not_blamed_on_a_policy_file(monkeypatch):
    monkeypatch.setattr(devices, "pick_device", lambda name: torch.device("cuda", 99))
    with pytest.raises((RuntimeError, AssertionError), match=r"CUDA|NVIDIA"):
        dqn.load_policy("pretrained/pong", "cuda")


@pytest.mark.parametrize("version", ["14.7.1", "15.0", "26.1"])
def test_apples_gpu_is_only_for_those_who_ask_and_trains_from_macos_15(monkeypatch, version):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr("platform.mac_ver", lambda: (version, (), ""))
    config = settings.__wrapped__("game=Pong")
    assert (config.device, config.learner, devices.pick_device("auto")) == ("cpu", "compiled", CPU)
    assert devices.pick_device("mps").type == "mps"
    if version.startswith("14"):
        with pytest.raises(UserError, match="before macOS 15"):
            devices.pick_device("mps", trains=True)
    else:
        assert devices.pick_device("mps", trains=True).type == "mps"


class RecordsTypes(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.types = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.types.add(getattr(result, "dtype", None))
        return result


def test_shifted_pixels_take_no_type_that_apples_gpu_lacks(monkeypatch):
    plain, observations = calibrated("nature", False)
    accelerate(fast := copy.deepcopy(plain))
    for is_mps in (False, True):
        monkeypatch.setattr(torch.Tensor, "is_mps", is_mps)
        with RecordsTypes() as seen:
            torch.testing.assert_close(fast(observations / 255), plain(observations))
        assert (torch.complex128 in seen.types) != is_mps


@pytest.mark.parametrize(
    ("triple", "features", "half"),
    [
        ("arm64-apple-darwin24.1.0", "", 32),
        ("aarch64-unknown-linux-gnu", "+crc,+neon", 32),
        ("x86_64-pc-windows-msvc", "+avx,+avx2,-avx512f", 48),
        ("x86_64-unknown-linux-gnu", "+avx,+avx512f", 96),
        ("x86_64-unknown-linux-gnu", "", 16),
    ],
)
def test_a_tile_fills_the_registers_of_its_cpu(monkeypatch, triple, features, half):
    monkeypatch.setattr("llvmlite.binding.get_process_triple", lambda: triple)
    monkeypatch.setattr(processor, "features", lambda: features)
    assert processor.widest_half() == half


@pytest.mark.parametrize(
    ("name", "has_it"),
    [("gfx906", False), ("gfx1030", False), ("gfx90a:sramecc+:xnack-", True), ("gfx1100", True)],
)
def test_an_amd_gpu_is_known_by_its_architecture(monkeypatch, name, has_it):
    gpu = SimpleNamespace(gcnArchName=name, major=9, minor=0)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: gpu)
    assert devices.has_native_bfloat16(CUDA) == has_it


@pytest.mark.slow
def test_a_gpu_keeps_room_for_each_jobs_activations(monkeypatch):
    config = replace(settings("game=Pong", "recipe=iqn", "env.num_envs=128"), device="cuda")
    activations = placement._activation_bytes(config, probe(config.setup))
    assert 2 * GB < activations < 4 * GB  # fake tensors count 2.0 GB that live at once
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (16 * GB, 16 * GB))
    monkeypatch.setenv("DQN_JOB_RESOURCES", '{"jobs": 3}')
    assert devices.room_for_replay(CUDA, 2 * GB)[CUDA] == 16 * GB - 2 * (2 + 1.5) * GB
