"""The training state on disk (docs/formats.md).

The replay buffer is too large to write at each save, so a thread writes it in chunks as it fills.
A save writes one file atomically: all the other state, the newest steps, and the chunks' names.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from dqn.errors import UserError
from dqn.replay.buffer import Replay
from dqn.storage.atomic import check_version
from dqn.storage.folder import Folder
from dqn.storage.run_dir import LAST_POLICY, STATE
from dqn.storage.serialization import UNPACKING_ERRORS, pack, unpack

FORMAT_VERSION = 1
CHUNK_BYTES = 16_000_000  # of frames, before compression
_CHUNK_STEPS = 65_536  # at most, for vectors
_CHUNKS = Path(STATE).parent


class _Chunk(NamedTuple):
    name: str
    start: int  # vector steps
    stop: int


def read_state(run_dir: Path) -> dict[str, Any]:
    path = run_dir / STATE
    try:
        state = unpack(path.read_bytes())
        version = state["format_version"]
    except (OSError, *UNPACKING_ERRORS) as error:
        raise _damaged(path, error) from None
    check_version(path, version, FORMAT_VERSION)
    return state


def read_chunks(folder: Folder, state: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The saved replay buffer, oldest first, as `Replay.export` gave it."""
    # A thread unpacks the next chunk while the caller is busy with this one.
    with ThreadPoolExecutor(max_workers=1) as reader:
        reading = None
        for name, start, _ in state["replay"]["chunks"]:
            previous, reading = reading, reader.submit(_read_chunk, folder, name, start)
            if previous:
                yield previous.result()
        if reading:
            yield reading.result()
    yield state["replay"]["tail"]


def restore_replay(
    replay: Replay,
    folder: Folder,
    state: Mapping[str, Any],
    on_chunk: Callable[[], object] = lambda: None,
) -> None:
    """A chunk at a time, so that there is never a second copy of replay in memory."""
    starts = [start for _, start, _ in state["replay"]["chunks"]] + [state["replay"]["start"]]
    for start, rows in zip(starts, read_chunks(folder, state), strict=True):
        replay.restore(start, rows)
        on_chunk()


class Checkpoint:
    def __init__(self, folder: Folder, replay: Replay) -> None:
        self._folder, self._replay = folder, replay
        steps = min(CHUNK_BYTES // replay.layout.frame_bytes, _CHUNK_STEPS)
        self._chunk_vector_steps = max(1, steps // replay.layout.num_envs)
        self._chunks: list[_Chunk] = []  # written, and still in the ring
        self._saved_chunks: list[_Chunk] = []  # those that the last save depends on
        self._chunked_vector_steps = 0
        self._writer = ThreadPoolExecutor(max_workers=1)
        self._writing: Future[_Chunk] | None = None

    def keep_up(self) -> None:
        """Call after each vector step. Its thread only reads, so it cannot change a result."""
        # The newest vector step waits for a save, since resuming may truncate its episodes.
        while len(unwritten := self._unwritten_vector_steps()) > self._chunk_vector_steps:
            vector_steps = unwritten[: self._chunk_vector_steps]
            self._finish_writing()
            self._writing = self._writer.submit(
                self._write, vector_steps, self._replay.export(vector_steps)
            )
            self._chunked_vector_steps = vector_steps.stop

    def save(self, state: Mapping[str, Any]) -> None:
        self._finish_writing()
        vector_steps = self._unwritten_vector_steps()
        replay = {
            "chunks": self._chunks,
            "start": vector_steps.start,
            "tail": self._replay.export(vector_steps),
        }
        self._folder.write(
            STATE, pack({"format_version": FORMAT_VERSION, "replay": replay, **state})
        )
        self._saved_chunks = self._chunks.copy()
        self._delete_unused_chunks()

    def load_replay(self, state: Mapping[str, Any], on_chunk: Callable[[], object]) -> None:
        restore_replay(self._replay, self._folder, state, on_chunk)
        self._chunks = [_Chunk(*chunk) for chunk in state["replay"]["chunks"]]
        self._chunked_vector_steps = state["replay"]["start"]
        self._saved_chunks = self._chunks.copy()

    def close(self) -> None:
        self._writer.shutdown()

    def _unwritten_vector_steps(self) -> range:
        held = self._replay.held_vector_steps
        return range(max(self._chunked_vector_steps, held.start), held.stop)

    def _write(self, vector_steps: range, rows: Mapping[str, Any]) -> _Chunk:
        packed = pack(rows)
        name = _chunk_name(vector_steps.start, packed)
        self._folder.write(_CHUNKS / name, packed)
        return _Chunk(name, vector_steps.start, vector_steps.stop)

    def _finish_writing(self) -> None:
        if self._writing is not None:
            self._chunks.append(self._writing.result())
            self._writing = None
        oldest_vector_step = self._replay.held_vector_steps.start
        for chunk in [chunk for chunk in self._chunks if chunk.stop <= oldest_vector_step]:
            self._chunks.remove(chunk)
            if chunk not in self._saved_chunks:
                self._folder.delete(_CHUNKS / chunk.name)

    def _delete_unused_chunks(self) -> None:
        """Those that a killed process left behind too, whole or partial."""
        used = {chunk.name for chunk in self._chunks}
        for name in self._folder.names(_CHUNKS):
            if fnmatch(name, "*replay-*.safetensors.zst*") and name not in used:
                self._folder.delete(_CHUNKS / name)


def _read_chunk(folder: Folder, name: str, start: int) -> dict[str, Any]:
    path = folder.path / _CHUNKS / name
    try:
        packed = folder.read(_CHUNKS / name)
    except OSError as error:
        raise _damaged(path, error) from None
    if _chunk_name(start, packed) != name:
        raise _damaged(path, "its checksum is wrong")
    return unpack(packed)


def _chunk_name(start: int, packed: bytes) -> str:
    return f"replay-{start:010}-{hashlib.sha256(packed).hexdigest()[:16]}.safetensors.zst"


def _damaged(path: Path, cause: object) -> UserError:
    return UserError(
        f"{path} is missing or damaged ({cause}), so this run cannot continue. Nothing was "
        "changed. Put back a copy of that file, or start a new run from its weights with "
        f"a new run_dir and init_from={path.parent.parent / LAST_POLICY}"
    )
