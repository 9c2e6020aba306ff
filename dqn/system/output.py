"""Standard output and error that outlast their reader."""

import io
import os
import sys
from typing import Any


class _Forgiving(io.RawIOBase):
    def __init__(self, descriptor: int) -> None:
        # `open` knows that a Windows console takes text, where a `FileIO` would garble it.
        self._file = open(descriptor, "wb", buffering=0, closefd=False)  # noqa: SIM115
        self.name = descriptor

    def write(self, data: Any) -> int | None:
        try:
            return self._file.write(data)
        except OSError:
            return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def isatty(self) -> bool:
        return self._file.isatty()


def outlast_lost_output() -> None:
    """From now on, what is printed to a closed pipe, a lost terminal or a full disk is dropped.

    Nothing that a command prints is worth a run, or a result that it has yet to write.
    """
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # it was closed before Python started
            setattr(sys, name, io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8"))
        elif stream is getattr(sys, f"__{name}__"):
            stream.flush()
            raw = io.BufferedWriter(_Forgiving(stream.fileno()))
            text = io.TextIOWrapper(raw, stream.encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, text)
