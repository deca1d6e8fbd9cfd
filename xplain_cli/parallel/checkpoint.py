"""An append-only file of finished chunks, which bounds memory and allows resuming a killed run."""

import os
import struct
import threading
import weakref
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from xplain_cli.parallel import safe_pickle

_HEADER = struct.Struct("<QQI")  # chunk index, content length, checksum


class ChunkCheckpoint(Sequence[Any]):
    """The results of `chunk_count` chunks, added in any order and read by index.

    Newly computed chunks are also read from the file, so a resumed run sees identical objects.
    """

    def __init__(self, path: Path, chunk_count: int) -> None:
        self._count = chunk_count
        self._extents: dict[int, tuple[int, int]] = {}
        self._in_memory: dict[int, Any] = {}
        self._cached_chunk: tuple[int, Any] = (-1, None)
        self._lock = threading.Lock()
        self._file = path.open("a+b", buffering=0)
        self.close = weakref.finalize(self, _close_file, self._file, self._lock)
        self._restore_chunks()

    def has_chunk(self, chunk_index: int) -> bool:
        """Return whether the chunk is stored in the file."""
        return chunk_index in self._extents

    def add_chunk(self, chunk_index: int, chunk: Any) -> None:
        """Append `chunk` to the file, or keep it in memory if `safe_pickle` rejects it."""
        try:
            content = safe_pickle.encode_chunk(chunk)
        except safe_pickle.UnsafeObjectError:
            self._in_memory[chunk_index] = chunk
            return
        header = _HEADER.pack(chunk_index, len(content), _compute_checksum(chunk_index, content))
        with self._lock:
            start = self._file.seek(0, os.SEEK_END) + _HEADER.size
            for unwritten in (memoryview(header), memoryview(content)):
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
        self._extents[chunk_index] = (start, len(content))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        chunk_index = range(self._count)[index]
        if isinstance(chunk_index, range):
            return [self[n] for n in chunk_index]
        if chunk_index in self._in_memory:
            return self._in_memory[chunk_index]
        with self._lock:
            if self._cached_chunk[0] != chunk_index:
                start, length = self._extents[chunk_index]
                self._file.seek(start)
                self._cached_chunk = (
                    chunk_index,
                    safe_pickle.decode_chunk(self._file.read(length)),
                )
            return self._cached_chunk[1]

    def _restore_chunks(self) -> None:
        """Index the file, and truncate it at the first incomplete, corrupt or unsafe chunk."""
        size, end = self._file.seek(0, os.SEEK_END), self._file.seek(0)
        while end + _HEADER.size <= size:
            chunk_index, length, checksum = _HEADER.unpack(self._file.read(_HEADER.size))
            if end + _HEADER.size + length > size:
                break
            content = self._file.read(length)
            if _compute_checksum(chunk_index, content) != checksum or not _is_decodable(content):
                break
            self._extents[chunk_index] = (end + _HEADER.size, length)
            end += _HEADER.size + length
        self._file.truncate(end)


def _close_file(file: IO[bytes], lock: threading.Lock) -> None:
    with lock:  # after an error, a worker thread may still be writing
        file.close()


def _compute_checksum(chunk_index: int, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(str(chunk_index).encode()))


def _is_decodable(content: bytes) -> bool:
    try:
        safe_pickle.decode_chunk(content)
    except Exception:
        return False
    return True
