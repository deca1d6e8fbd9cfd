"""Decompressing a model file, up to a limit that is checked before the memory is allocated."""

import io
import zipfile
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap

from xplain_cli.exceptions import InputError

MAX_DECOMPRESSED_BYTES = 2 * 2**30
MAX_COMPRESSION_RATIO = 20
"""A file may exceed MAX_DECOMPRESSED_BYTES up to this ratio. Forests compress by 3 to 10."""
_MAX_SINGLE_PASS_BYTES = 256 * 2**20
_CHUNK_BYTES = 2**20
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def decompress_model(path: Path, content: bytes) -> bytes:
    """Decompress zstd or any joblib compression format. Other `content` is returned unchanged."""
    size, buffer = 0, io.BytesIO()
    with _open_compressed(content) as stream:
        if stream is None:
            return content
        while chunk := stream.read(_CHUNK_BYTES):
            size += len(chunk)
            _validate_size(path, size, len(content))
            if size <= _MAX_SINGLE_PASS_BYTES:  # the rest is only measured
                buffer.write(chunk)
    if size <= _MAX_SINGLE_PASS_BYTES:
        return buffer.getvalue()
    buffer.close()
    with _open_compressed(content) as stream:
        return stream.read(size) if stream else content


def validate_archive_size(path: Path, archive: zipfile.ZipFile, file_size: int) -> None:
    """Raise InputError if the declared member sizes of `archive` exceed the limit.

    zipfile and PyTorch both stop reading a member at its declared size.
    """
    size = sum(member.file_size for member in archive.infolist())
    _validate_size(path, size, file_size)
    for member in archive.infolist():
        with archive.open(member) as stream:
            # skops stores each sparse matrix as a nested archive, under a name that the file sets.
            if stream.read(4) == b"PK\x03\x04" and zipfile.is_zipfile(stream):
                with zipfile.ZipFile(stream) as nested_archive:
                    size += sum(nested.file_size for nested in nested_archive.infolist())
    _validate_size(path, size, file_size)


@contextmanager
def _open_compressed(content: bytes) -> Iterator[IO[bytes] | zstd.ZstdFile | None]:
    source = io.BytesIO(content)
    if content.startswith(_ZSTD_MAGIC):
        with zstd.ZstdFile(source) as stream:
            yield stream
    else:
        with _validate_fileobject_and_memmap(source, "") as (stream, _):
            yield None if stream is source or isinstance(stream, str) else stream


def _validate_size(path: Path, size: int, file_size: int) -> None:
    if size > max(MAX_DECOMPRESSED_BYTES, MAX_COMPRESSION_RATIO * file_size):
        raise InputError(
            f"{path} decompresses to more than the limit of {MAX_DECOMPRESSED_BYTES / 2**30:g} GiB "
            f"or {MAX_COMPRESSION_RATIO} times the file's size, whichever is larger. If the model "
            "really is that large, save it without compression."
        )
