"""--junit is published together with the files in the output directory."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.helpers.files import read_files
from tests.helpers.process import make_linear_case
from xplain_cli.exceptions import InputError
from xplain_cli.io.results.external_file import ExternalFile
from xplain_cli.io.results.output_directory import OutputDirectory


def commit_files(directory, external_path, content):
    output = OutputDirectory(directory, "demo")
    try:
        staged = output.stage_files("demo", [("demo.png", [content]), ("demo.txt", [content])])
        output.commit_files(
            [staged], [ExternalFile(external_path, "--junit", content)]
        ).json.close()
    finally:
        output.close(finished=True, keep_chunks=False)


def test_a_failed_rename_in_the_output_directory_restores_the_external_file(tmp_path):
    commit_files(tmp_path / "out", tmp_path / "ci" / "junit.xml", b"old")
    (tmp_path / "out" / "demo.txt").unlink()
    (tmp_path / "out" / "demo.txt").mkdir()
    with pytest.raises(InputError, match="--out"):
        commit_files(tmp_path / "out", tmp_path / "ci" / "junit.xml", b"new")
    assert read_files(tmp_path) == {"out/demo.png": b"old", "ci/junit.xml": b"old"}


def test_an_unwritable_external_file_leaves_the_output_directory(tmp_path):
    commit_files(tmp_path / "out", tmp_path / "junit.xml", b"old")
    before = read_files(tmp_path)
    with pytest.raises(InputError, match="--junit"):
        commit_files(tmp_path / "out", tmp_path / "junit.xml" / "below a file", b"new")
    assert read_files(tmp_path) == before


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        commit_files(tmp_path / "out", pipe, b"new")
    assert received.result() == b"new" and pipe.is_fifo()


def test_a_log_behind_a_descriptor_is_appended_to(tmp_path):
    (log := tmp_path / "log").write_bytes(b"earlier ")
    with log.open("ab") as stream:
        commit_files(tmp_path / "out", Path(f"/dev/fd/{stream.fileno()}"), b"new")
    assert log.read_bytes() == b"earlier new"


def test_junit_shows_no_pass_when_the_result_cannot_be_published(xplain):
    (xplain.out / "check.md").mkdir(parents=True)
    path = xplain.directory / "junit.xml"
    xplain.get_error("check", *make_linear_case(), "--max-share", 1, "--junit", path, "--no-plots")
    assert b"<error" in path.read_bytes()
