"""A table's file or directory, opened once so that it can be read any number of times."""

import hashlib
import io
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from xplain_cli import parallel
from xplain_cli.exceptions import InputError, translate_exceptions
from xplain_cli.io.tables import limits
from xplain_cli.io.tables.parquet_parts import ParquetPart, is_parquet, list_parts

STANDARD_INPUT = Path("-")
MAX_LINE_LENGTH = 4_000_000
_LFS_POINTER = b"version https://git-lfs"
_MAX_IN_MEMORY_SPOOL_BYTES = 2**24
_FIRST_BYTES_SIZE, _BLOCK_SIZE = 256, 2**20
_COMPRESSION_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "lzma": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18",
}


class FileSource:
    """A file, standard input or a Parquet directory, with its SHA-256 digest in `sha256`."""

    def __init__(self, path: Path, sheet: str | None = None, sheet_flag: str = "--sheet") -> None:
        """`sheet` selects a sheet or an archive member. `sheet_flag` is the option that gave it."""
        self.name = "standard input" if path == STANDARD_INPUT else str(path)
        self.sheet, self.sheet_flag = sheet, sheet_flag
        self.parts: list[ParquetPart] = []
        """The files of a Parquet directory."""
        self.cache: dict[str, Any] = {}
        """What readers have parsed from the content."""
        self._decompress: Callable[[], Any] | None = None
        try:
            if path != STANDARD_INPUT and path.is_dir():
                self.parts = list_parts(path)
                self.sha256 = _hash_parts(path, self.parts)
                return
            self._file = _open_seekable(path)
            weakref.finalize(self, self._file.close)
            self.sha256 = hashlib.file_digest(self._file, "sha256").hexdigest()
            self._size = self._file.seek(0, io.SEEK_END)
            first_bytes = self._rewind_file().read(_FIRST_BYTES_SIZE)
        except OSError as error:
            raise make_read_error(error.filename or self.name, error) from error
        reject_lfs_pointer(self.name, first_bytes)
        for module, magic in _COMPRESSION_MAGIC.items():
            if re.match(magic, first_bytes):
                self._decompress = partial(_open_compressed, module, self._file)

    @cached_property
    def first_bytes(self) -> bytes:
        """The first bytes of the decompressed content."""
        with self._translate_errors():
            return b"" if self.parts else self._open_stream().read(_FIRST_BYTES_SIZE)

    @property
    def is_parquet(self) -> bool:
        return bool(self.parts) or is_parquet(self.first_bytes)

    @property
    def is_zip(self) -> bool:
        return self.first_bytes.startswith((b"PK\x03\x04", b"PK\x05\x06"))

    @cached_property
    def archive(self) -> ZipFile:
        with self._translate_errors():
            return ZipFile(self.open_binary())

    def open_member(self, name: str) -> FileSource:
        """Open the file `name` in this zip archive. It is valid while this source is alive."""
        member = copy(self)
        for cached_name in ("first_bytes", "archive", "line_count", "_decompressed_copy"):
            vars(member).pop(cached_name, None)
        member.name, member.cache = f"{self.name}/{name}", {}
        member.sheet = None if self.sheet == name else self.sheet
        member._decompress = partial(self.archive.open, name)
        return member

    @cached_property
    def line_count(self) -> int:
        """The number of line ends. Counting holds one block, and stops at the size limits."""
        counts = np.zeros(2, dtype=np.int64)
        for block in self._read_blocks():
            codes = np.frombuffer(block, np.uint8)
            counts += [np.count_nonzero(codes == code) for code in b"\n\r"]
            limits.check_table_size(self.name, int(counts.max()) - 1)  # less one for a header
        return int(counts.max())

    def open_binary(self) -> Any:
        """Return the decompressed content as a seekable binary file."""
        file = self._decompressed_copy if self._decompress else self._file
        file.seek(0)
        return file

    def report_progress(self) -> None:
        """Report how much of the file has been read."""
        done, total = self._file.tell() // 1000, self._size // 1000
        parallel.report_progress(f"Reading {self.name} (kB)", done, total)

    @contextmanager
    def open_text(self, encoding: str) -> Iterator[io.TextIOWrapper]:
        """Open the decompressed content as text, with universal newlines."""
        _ = self.line_count  # Rejects damaged and oversized content before it is held in memory.
        try:
            text = io.TextIOWrapper(self._open_stream(), encoding)
        except LookupError as error:
            raise InputError(
                f"--encoding: {encoding!r} is not a text encoding. Try utf-8, cp1252 or utf-16."
            ) from error
        try:
            yield text
        except UnicodeError as error:
            raise make_encoding_error(self.name, encoding) from error
        finally:
            if not text.closed:
                text.detach()

    @cached_property
    def _decompressed_copy(self) -> Any:
        file = tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_SPOOL_BYTES)  # noqa: SIM115
        weakref.finalize(self, file.close)
        for block in self._read_blocks():
            file.write(block)
        return file

    def _read_blocks(self) -> Iterator[bytes]:
        byte_count = 0
        with self._translate_errors():
            for block in iter(partial(self._open_stream().read, _BLOCK_SIZE), b""):
                byte_count += len(block)
                if self._decompress:
                    limits.check_decompressed_size(self.name, byte_count)
                yield block

    def _rewind_file(self) -> Any:
        self._file.seek(0)
        return self._file

    def _open_stream(self) -> Any:
        return self._decompress() if self._decompress else self._rewind_file()

    def _translate_errors(self) -> Any:
        return translate_exceptions(
            f"{self.name} is damaged or cut short", "Copy or export it again."
        )


def read_line(text: io.TextIOWrapper, table_name: str, preceding_text: str = "") -> str:
    """Read to the end of the line in which `preceding_text` ends, up to MAX_LINE_LENGTH."""
    remaining_length = MAX_LINE_LENGTH - (len(preceding_text) - preceding_text.rfind("\n") - 1)
    rest = text.readline(remaining_length + 1)
    if len(rest.removesuffix("\n")) > remaining_length:
        raise InputError(
            f"{table_name} has a line of more than {MAX_LINE_LENGTH:,} characters, which is the "
            "limit. Check that it is a table with one row to a line, and drop very long fields."
        )
    return rest


def make_read_error(name: object, error: OSError) -> InputError:
    """Make the error for a path that cannot be read."""
    return InputError(f"Cannot read {name}: {error.strerror}. Check the path.")


def make_encoding_error(name: str, encoding: str) -> InputError:
    """Make the error for a file that is not text in `encoding`."""
    return InputError(
        f"{name} is not {encoding} text. Name its encoding, as in --encoding cp1252 or "
        "--encoding utf-16; if it is in another format, save it as CSV, Parquet or xlsx."
    )


def reject_lfs_pointer(name: object, first_bytes: bytes) -> None:
    """Raise if a file that starts with `first_bytes` is a Git LFS pointer."""
    if first_bytes.startswith(_LFS_POINTER):
        raise InputError(
            f"{name} is a Git LFS pointer, not the file itself. Fetch the file with "
            "`git lfs pull`, or turn on LFS in the checkout step."
        )


def _open_compressed(module: str, file: Any) -> Any:
    file.seek(0)
    return import_module(f"compression.{module}").open(file)


def _hash_parts(directory: Path, parts: list[ParquetPart]) -> str:
    """One digest of the parts' contents and relative paths, which hold the partition values."""
    digest = hashlib.sha256()
    for part in parts:
        with part.path.open("rb") as file:
            digest.update(bytes(part.path.relative_to(directory)))
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _open_seekable(path: Path) -> Any:
    if path == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input. Pipe a table, or give a path.")
        return _copy_to_spool(sys.stdin.buffer)
    file = path.open("rb")
    if file.seekable():
        return file
    with file:
        return _copy_to_spool(file)


def _copy_to_spool(stream: Any) -> Any:
    file = tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_SPOOL_BYTES)  # noqa: SIM115
    shutil.copyfileobj(stream, file)
    file.seek(0)
    return file
