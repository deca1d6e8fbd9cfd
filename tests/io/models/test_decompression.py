"""A compressed model is rejected above the size limit, before the memory is allocated."""

import bz2
import gzip
import io
import lzma
import tracemalloc
import zipfile
import zlib
from compression import zstd
from functools import partial

import numpy as np
import pytest
import skops.io
from scipy import sparse

from xplain_cli.exceptions import InputError
from xplain_cli.io.models import decompression
from xplain_cli.io.models.loading import load_model
from xplain_cli.models.options import ModelOptions

MIB = 2**20
COMPRESSORS = {
    "gzip": gzip.compress,
    "zlib": zlib.compress,
    "bz2": bz2.compress,
    "xz": partial(lzma.compress, preset=0),
    "zstd": zstd.compress,
}


@pytest.fixture(autouse=True)
def _lower_limits(monkeypatch):
    monkeypatch.setattr(decompression, "MAX_DECOMPRESSED_BYTES", 8 * MIB)
    monkeypatch.setattr(decompression, "_MAX_SINGLE_PASS_BYTES", MIB)


@pytest.mark.parametrize("name", COMPRESSORS)
def test_size_limit_is_exact(tmp_path, name):
    compress = COMPRESSORS[name]
    for size in (10, MIB, MIB + 1, 8 * MIB):
        assert decompression.decompress_model(tmp_path, compress(bytes(size))) == bytes(size)
    with pytest.raises(InputError, match=r"limit.*without compression"):
        decompression.decompress_model(tmp_path, compress(bytes(8 * MIB + 1)))


def test_rejection_allocates_less_than_the_limit(tmp_path):
    content = zstd.compress(bytes(32 * MIB))
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            decompression.decompress_model(tmp_path, content)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < decompression.MAX_DECOMPRESSED_BYTES


def test_large_model_with_an_ordinary_ratio_is_not_rejected(tmp_path):
    content = np.random.default_rng(0).bytes(MIB) + bytes(9 * MIB)
    assert decompression.decompress_model(tmp_path, zstd.compress(content)) == content


def build_torch_archive():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model/data.pkl", bytes(9 * MIB))
    return buffer.getvalue()


def build_skops_archive():
    return skops.io.dumps(np.zeros(9 * MIB, "uint8"), compression=zipfile.ZIP_DEFLATED)


def build_nested_archive():
    values, indices = np.zeros(MIB), np.zeros(MIB, "int32")
    return skops.io.dumps(sparse.csr_matrix((values, indices, [0, MIB]), shape=(1, 1)))


@pytest.mark.parametrize("build", [build_torch_archive, build_skops_archive, build_nested_archive])
def test_archive_above_the_limit_is_rejected(tmp_path, build):
    (tmp_path / "model").write_bytes(build())
    with pytest.raises(InputError, match="decompresses to more than the limit"):
        load_model(tmp_path / "model", ModelOptions())
