"""Copies between the host and a CUDA GPU. On other devices, these are plain copies."""

import torch
from torch import Tensor

from dqn.system.job_resources import current_resources

# Below this numpy copies, since torch's threads would go on spinning on the emulator's cores.
_THREADED_BYTES = 4_000_000


def upload(destination: Tensor, source: Tensor) -> None:
    """Queues the copy behind the GPU's work, without waiting. `source` may be reused at once."""
    if destination.is_cuda and not source.is_cuda:
        # torch keeps each pinned buffer until its copy has run, so none is overwritten too soon.
        pinned = torch.empty(source.shape, dtype=destination.dtype, pin_memory=True)
        if source.nbytes < _THREADED_BYTES:
            pinned.numpy()[...] = source.numpy()
        else:
            pinned.copy_(source)
        destination.copy_(pinned, non_blocking=True)
    else:
        destination.copy_(source)


def download(tensor: Tensor) -> Tensor:
    """The tensor on the host, once the work queued before it has run."""
    if tensor.is_cuda and current_resources().jobs > 1:
        # CUDA waits by spinning, on a core that the other jobs' emulators could use.
        done = torch.cuda.Event(blocking=True)
        done.record(torch.cuda.current_stream(tensor.device))
        done.synchronize()
    return tensor.cpu()
