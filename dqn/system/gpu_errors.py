"""The fix for each CUDA error that a user can cause. This imports no torch."""

import re

_OLDER_WHEEL = (
    "Install a CUDA 12 build, which supports older drivers and GPUs: pip install "
    "--force-reinstall torch --index-url https://download.pytorch.org/whl/cu126"
)
_FIXES = {
    "driver.*(too old|insufficient)|no kernel image|unsupported toolchain": _OLDER_WHEEL,
    "driver.*(mismatch|combination)|forward compatibility": "Reboot to load the installed driver.",
    "out of memory|ALLOC_FAILED|STATUS_NOT_INITIALIZED": "Stop other programs (see nvidia-smi).",
    "busy or unavailable": "Another process has reserved this GPU. Wait, or use device=cuda:N.",
    "invalid device ordinal|No CUDA GPUs|no NVIDIA driver": "Check CUDA_VISIBLE_DEVICES.",
    "bfloat16": "Use precision=float32.",
    "device-side assert": "An index is out of range, perhaps in your code. A CPU run shows where.",
}


def is_users_gpu_error(error: BaseException) -> bool:
    """Any other is a bug, and keeps its traceback."""
    is_gpus = re.search("CUDA|NVIDIA|cuDNN|CUBLAS|MPS backend", str(error))
    return bool(is_gpus and _fix(error))


def explain_gpu_error(error: BaseException) -> str:
    said = str(error).strip().partition("\n")[0].rstrip(".")
    return f"torch says: {said}.\n{_fix(error) or _OLDER_WHEEL}\nOr use device=cpu."


def _fix(error: BaseException) -> str | None:
    return next((fix for sign, fix in _FIXES.items() if re.search(sign, str(error))), None)
