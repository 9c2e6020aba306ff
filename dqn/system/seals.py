"""Tells the sound files of a compiler's cache from damaged ones, which may crash their loader.

A seal is an empty file beside the one that it vouches for, named by that file's checksum. So it
cannot be half written, and processes that fill one cache at once do not overwrite each other's.
"""

import hashlib
from pathlib import Path


def seal(file: Path) -> None:
    _seal_of(file).touch()


def is_sealed(file: Path) -> bool:
    try:
        return _seal_of(file).exists()
    except OSError:
        return False


def _seal_of(file: Path) -> Path:
    checksum = hashlib.sha256(file.name.encode() + file.read_bytes()).hexdigest()
    return file.with_name(f"{checksum[:32]}.seal")
