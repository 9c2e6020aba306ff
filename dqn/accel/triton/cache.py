"""Triton's cache of compiled code, made so that damage or a full disk only costs a compilation."""

import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from triton import knobs
from triton.runtime.cache import FileCacheManager

from dqn.system.seals import is_sealed, seal


def use_safe_cache() -> None:
    """From now on in this process, unless the user has a cache manager of their own."""
    knobs.cache.manager_class = knobs.cache.manager_class or SafeCache


class SafeCache(FileCacheManager):  # type: ignore[misc]
    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self._holds_users_files = override
        try:
            super().__init__(key, override, dump)
        except OSError as error:
            self._move(key, error)

    def has_file(self, filename: str) -> bool:
        file = Path(self.cache_dir, filename)
        return file.exists() if self._holds_users_files else is_sealed(file)

    def get_group(self, filename: str) -> dict[str, str] | None:
        group: dict[str, str] | None = super().get_group(filename)
        return group if group and all(is_sealed(Path(file)) for file in group.values()) else None

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        try:
            return self._put(data, filename, binary)
        except OSError as error:
            self._move(self.key, error)
            return self._put(data, filename, binary)

    def _put(self, data: Any, filename: str, binary: bool) -> str:
        file: str = super().put(data, filename, binary)
        seal(Path(file))
        return file

    def _move(self, key: str, error: OSError) -> None:
        """Triton reads back what it has compiled, so it cannot do without some folder."""
        if knobs.cache.dir != _temporary_folder().name:
            print(
                f"Note: Triton's kernels cannot be cached in {knobs.cache.dir} ({error.strerror}), "
                "so the next start compiles them again. Set TRITON_CACHE_DIR to another folder.",
                flush=True,
            )
            knobs.cache.dir = _temporary_folder().name
        super().__init__(key)


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """It is deleted as the process ends."""
    return tempfile.TemporaryDirectory(prefix="dqn-triton-")
