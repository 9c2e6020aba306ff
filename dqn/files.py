"""Writing a file so that a crash leaves the old content or the new, never a part."""

import json
import os
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def write_json(path: Path, content: object) -> None:
    write_whole(path, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())
