"""The CPU that Numba compiles for: this one, unless `NUMBA_CPU_NAME` and its like are set."""

import llvmlite.binding
import numba


def name() -> str:
    return str(numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name())


def features() -> str:
    chosen = numba.config.CPU_FEATURES
    return str(llvmlite.binding.get_host_cpu_features().flatten() if chosen is None else chosen)


def widest_half() -> int:
    """Half of the most floats that a product can keep in its registers."""
    # Every 64-bit ARM CPU has NEON's 32 registers, though on macOS LLVM lists no features at all.
    if llvmlite.binding.get_process_triple().startswith(("aarch64", "arm64")):
        return 32
    for feature, half in (("+avx512f", 96), ("+avx", 48)):
        if feature in features().split(","):
            return half
    return 16
