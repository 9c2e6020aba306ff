"""What `auto` means on this machine, and where replay fits."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from dqn.errors import UserError
from dqn.system.cgroups import free_memory_bytes, usable_cores
from dqn.system.gpu_errors import explain_gpu_error
from dqn.system.job_resources import current_resources
from dqn.system.torch_state import make_cuda_exact

# Kept free beside replay, for the networks, graphs and emulators.
_HOST_RESERVE_BYTES = 500_000_000
_CUDA_RESERVE_BYTES = 1_500_000_000
# Before torch 2.14, `index_select` on MPS silently returns zeros from past this many elements.
_MPS_MAX_BYTES = 2**31 - 1
_AMD_WITH_BFLOAT16 = ("gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12")  # CDNA, RDNA 3 and 4
# With these, the kernels are compiled as for another CPU, and round as they would there.
_NUMBA_TARGET_VARIABLES = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")
_TORCH_THREADS = torch.get_num_threads()  # its own choice, before any run has changed it


def pick_device(name: str, trains: bool = False) -> torch.device:
    resources, gpus = current_resources(), torch.cuda.device_count()
    if name in ("auto", "cuda") and gpus:
        name = f"cuda:{resources.slot % gpus}" if resources.jobs > 1 else "cuda"
    elif name == "auto":
        name = "cpu"  # on a Mac too: Apple's GPU has neither our kernels nor graphs
    device = torch.device(name)
    if device.type == "cuda":
        if (device.index or 0) >= gpus:
            raise UserError(
                f"device={name}: torch {torch.__version__} finds {gpus} CUDA GPUs here. "
                "Use device=auto, or check the driver and that torch is a CUDA build."
            )
        _try_a_kernel(device)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise UserError("device=mps: torch finds no Apple GPU here. Use device=auto.")
    if device.type == "mps" and trains and _is_old_mac():
        raise UserError(
            "device=mps: before macOS 15, Apple's GPU gives wrong gradients for these networks, "
            "and reports no error. Upgrade macOS, or use device=cpu."
        )
    return device


def _is_old_mac() -> bool:
    """There, ReLU's backward pass is wrong on channels-last tensors (pytorch issue 107214)."""
    return int(platform.mac_ver()[0].partition(".")[0] or 0) < 15


def _try_a_kernel(device: torch.device) -> None:
    """NVML counts a GPU even where the driver is too old for torch, or torch has no code for it."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"device={device} cannot be used. {explain_gpu_error(error)}") from None


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 runs, but several times slower than float32."""
    if device.type == "cuda" and torch.version.hip:  # AMD's numbers mean something else
        return torch.cuda.get_device_properties(device).gcnArchName.startswith(_AMD_WITH_BFLOAT16)
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)  # Ampere
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def auto_num_envs(device: torch.device) -> int:
    """Enough to keep the cores emulating, and to share a vector step's costs among updates."""
    return 16 if device.type == "cpu" else min(max(4 * usable_cores(), 32), 128)


def auto_threads() -> int:
    """Torch's own choice, which heeds OMP_NUM_THREADS; a batch of 32 does not feed more than 8."""
    return min(_TORCH_THREADS, current_resources().threads, 8)


def configure_torch(device: torch.device, threads: int) -> None:
    """Sets the process-wide switches on which the last bits of a result depend."""
    # The optimizer's moments for a dead unit decay into subnormal numbers and stay there, which
    # Intel CPUs work on many times slower. torch's threads inherit this as they start.
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        make_cuda_exact()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Within this, no last bit of torch's results depends on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def seed_device(device: torch.device, seed: int) -> None:
    """And the CPU, on which users' code may draw too. Seeded at every step, they need no saving."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index or 0].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


def keep_freed_memory() -> None:
    """Stops glibc giving an update's temporaries back to the kernel, only to fault them in again.

    On a CPU, those page faults take about a sixth of an update.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 * 2**20)  # the most that it accepts
        libc.mallopt(trim_threshold, 256 * 2**20)


def room_for_replay(device: torch.device, activation_bytes: int = 0) -> dict[torch.device, int]:
    """The bytes that replay may take in each place it could live, the fastest place first."""
    host = max(0, free_memory_bytes() - _HOST_RESERVE_BYTES)
    room = {}
    if device.type == "cuda":
        torch.cuda.empty_cache()  # or the replay of a sweep's last job would count as in use
        # The other jobs on this GPU may not have made their first update yet.
        jobs = math.ceil(current_resources().jobs / torch.cuda.device_count())
        reserve = jobs * (_CUDA_RESERVE_BYTES + activation_bytes)
        room[device] = max(0, torch.cuda.mem_get_info(device)[0] - reserve)
    elif device.type == "mps":  # it shares the host's memory
        room[device] = min(host, _MPS_MAX_BYTES)
    return {**room, torch.device("cpu"): host}


def describe(device: torch.device) -> dict[str, Any]:
    """For the record of a run or a benchmark."""
    processor = torch.cpu.get_capabilities().get("cpu_name")
    target = [
        f"{name}={os.environ[name]}" for name in _NUMBA_TARGET_VARIABLES if name in os.environ
    ]
    return {
        "processor": f"{processor} with {' '.join(target)}" if target else processor,
        "cores": usable_cores(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "native_bfloat16": has_native_bfloat16(device),
        "system": platform.platform(),
    }
