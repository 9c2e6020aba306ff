"""torch's switches and generators, which a caller from Python has to get back as they were."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

import torch


class _SharedByThreads:
    """A context that the first thread to come enters, and the last to go leaves."""

    def __init__(self, make: Callable[[], AbstractContextManager[None]]) -> None:
        self._make, self._lock, self._entered, self._users = make, threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._entered.enter_context(self._make())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._entered.close()


def make_cuda_exact() -> None:
    """Results repeat, and float32 means float32."""
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


@contextmanager
def _exact_cuda() -> Iterator[None]:
    backends: Any = torch.backends
    cudnn, matmul = backends.cudnn, backends.cuda.matmul
    names: list[tuple[Any, str]] = [(cudnn, "deterministic"), (cudnn, "benchmark")]
    names += [(each, "allow_tf32") for each in (cudnn, matmul)]
    names += [(each, "fp32_precision") for each in (cudnn.conv, cudnn.rnn, matmul)]
    flags = {}
    for owner, name in names:
        with suppress(RuntimeError):  # once `fp32_precision` is set, `allow_tf32` cannot be read
            flags[owner, name] = getattr(owner, name)
    try:
        if torch.cuda.is_available():
            make_cuda_exact()
        yield
    finally:
        for (owner, name), value in flags.items():
            with suppress(RuntimeError):
                if getattr(owner, name) == value:
                    continue
            setattr(owner, name, value)


@contextmanager
def _own_generators_and_dtype() -> Iterator[None]:
    dtype = torch.get_default_dtype()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        torch.set_default_dtype(torch.float32)
        with torch.random.fork_rng(list(gpus)):
            yield
    finally:
        torch.set_default_dtype(dtype)


@contextmanager
def generator_kept(device: torch.device) -> Iterator[None]:
    """Afterwards, torch draws what it would have drawn without what happened within."""
    gpus = [] if device.type == "cpu" else [device.index or 0]
    with torch.random.fork_rng(gpus, device_type=device.type if gpus else "cuda"):
        yield


EXACT_CUDA = _SharedByThreads(_exact_cuda)
_OWN_GENERATORS_AND_DTYPE = _SharedByThreads(_own_generators_and_dtype)


@contextmanager
def switches_restored() -> Iterator[None]:
    """Within this, torch is as in a new process. Afterwards, it is as the caller had it."""
    threads = torch.get_num_threads()
    flushes = not torch.tensor(1e-30, dtype=torch.float32, device="cpu").mul(1e-10).item()
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else -1
    with ExitStack() as stack:
        stack.callback(torch.set_flush_denormal, flushes)
        stack.callback(torch.set_num_threads, threads)
        for context in (EXACT_CUDA, _OWN_GENERATORS_AND_DTYPE, torch.cuda.device(gpu)):
            stack.enter_context(context)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device_type in ("cpu", "cuda"):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device().type != "cpu":  # which slows every call, so only if need be
            stack.enter_context(torch.device("cpu"))
        yield
