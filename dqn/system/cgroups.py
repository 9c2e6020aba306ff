"""The cores and memory that this process may use. Containers and batch systems limit both."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

# For control groups version 2, then 1: the limit, the use, and the part of it that is idle cache.
_MEMORY_FILES = [
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
]


def free_memory_bytes(root: Path = Path("/")) -> int:
    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":  # which alone enforces `ulimit -v`
        process = psutil.Process()
        if (limit_bytes := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit_bytes - process.memory_info().vms)
    for group in _control_groups("memory", root):
        for limit_file, used_file, cache_key in _MEMORY_FILES:
            limit = _words(group / limit_file)
            if limit and limit != ["max"]:
                stat = _words(group / "memory.stat")
                cache = int(stat[stat.index(cache_key) + 1]) if cache_key in stat else 0
                free.append(int(limit[0]) - int(_words(group / used_file)[0]) + cache)
    return max(0, min(free))


def usable_cores(root: Path = Path("/")) -> int:
    process = psutil.Process()
    # macOS has no affinity.
    cores = [len(process.cpu_affinity()) if not psutil.MACOS else psutil.cpu_count() or 1]
    for group in _control_groups("cpu", root):
        version_1 = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        quota = _words(group / "cpu.max") or version_1
        if quota and quota[0] not in ("max", "-1"):
            cores.append(math.ceil(int(quota[0]) / int(quota[1])))
    return min(cores)


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's control groups and their parents, whose limits all apply."""
    for entry in _words(root / "proc/self/cgroup"):
        _, _, rest = entry.partition(":")
        controllers, _, path = rest.partition(":")
        if path and (not controllers or controller in controllers.split(",")):
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controllers / level


def _words(file: Path) -> list[str]:
    return file.read_text().split() if file.is_file() else []
