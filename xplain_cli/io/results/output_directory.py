"""Writing results and their files into the output directory atomically."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import BinaryIO

import msgspec
from anyascii import anyascii
from filelock import FileLock

from xplain_cli.io.results.encoding import ROWS_OPENING, encode_json, get_result_rows
from xplain_cli.io.results.external_file import ExternalFile
from xplain_cli.io.results.staging import StagingDirectory
from xplain_cli.io.results.system_errors import translate_write_errors
from xplain_cli.io.results.transaction import Transaction, create_synced_file, open_transaction
from xplain_cli.results.result import Result

type File = tuple[str, Iterable[bytes]]
"""A file's name, and its content in blocks."""

LOCK_NAME = ".xplain.lock"
_SAFE_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


def make_file_name(command: str, suffix: str, extension: str) -> str:
    """Return `COMMAND-SUFFIX.EXTENSION`. `suffix` is sanitized, so it may be any user text."""
    safe_suffix = re.sub(r"[^A-Za-z0-9_-]+", "_", anyascii(suffix)).strip("_")[:80]
    return f"{command}-{safe_suffix or '_'}.{extension}" if suffix else f"{command}.{extension}"


def get_rows_file_name(command: str, format: str, export_names: Sequence[str]) -> str:
    """Return the rows file's name. It gets the suffix `rows` if an export has the plain name."""
    return make_file_name(command, "rows" if f"{command}.{format}" in export_names else "", format)


@dataclass(frozen=True)
class StagedFiles:
    """One command's new files, which replace all the files of its previous result on commit."""

    command: str
    names: Sequence[str] = ()
    """The JSON is last. Without one, the commit only removes the previous result."""


@dataclass(frozen=True)
class WrittenResult:
    """The files of a result that was written."""

    paths: list[Path]
    """Every file of the commit. The result's JSON is last."""
    json: BinaryIO
    """An open handle, which stays valid if another run replaces the file."""


class OutputDirectory:
    """The destination of a command. The directory is created on first use."""

    def __init__(
        self,
        path: Path,
        command: str,
        validate_paths: Callable[[Sequence[Path]], None] = lambda paths: None,
        *,
        commit_guard: Callable[[], AbstractContextManager[None]] = nullcontext,
        option_name: str = "--out",
    ) -> None:
        """`validate_paths` gets every path that a commit would replace or remove, and may raise.

        `commit_guard` is entered around the renames of a commit. Write errors quote `option_name`.
        """
        self.path, self._command, self._validate_paths = path, command, validate_paths
        self._commit_guard, self._option_name = commit_guard, option_name
        self._staging_directory: StagingDirectory | None = None

    @property
    def staging_directory(self) -> StagingDirectory:
        if self._staging_directory is None:
            with self._translate_errors():
                self.path.mkdir(parents=True, exist_ok=True)
                with self._create_lock():
                    self._staging_directory = StagingDirectory(self.path, self._command)
        return self._staging_directory

    def get_checkpoint_path(self, key: str, resume: bool) -> Path:
        staging_directory = self.staging_directory
        with self._translate_errors(), self._create_lock():
            return staging_directory.get_checkpoint_path(key, resume)

    def stage_files(self, command: str, files: Iterable[File]) -> StagedFiles:
        """Write `files` to the staging directory. The output directory does not change."""
        names: list[str] = []
        lowercase_names = {f"{command}.json"}
        for requested_name, blocks in files:
            names.append(reserve_file_name(requested_name, lowercase_names))
            with self._create_staged_file(names[-1]) as stream:
                stream.writelines(blocks)
        return StagedFiles(command, names)

    def stage_result(
        self, result: Result, files: Iterable[File], format: str = "json"
    ) -> StagedFiles:
        """Stage `files`, then the rows file for `format`, then the JSON, which lists the others."""
        names = list(self.stage_files(result.command, files).names)
        if format != "json" and (rows := get_result_rows(result)) is not None:
            from xplain_cli.io.results.row_files import write_rows

            result.rows_file = get_rows_file_name(result.command, format, names)
            names.append(result.rows_file)
            with self._create_staged_file(result.rows_file) as stream:
                write_rows(stream, format, rows, result.features)
        if result.run:
            result.run.files = names.copy()
        names.append(f"{result.command}.json")
        with self._create_staged_file(names[-1]) as stream:
            stream.writelines(encode_json(result))
        return StagedFiles(result.command, names)

    def commit_files(
        self, staged: Sequence[StagedFiles], external_files: Sequence[ExternalFile] = ()
    ) -> WrittenResult:
        """Publish all these files or none. The last of `staged` must hold a result."""
        with self._replace_files(staged, external_files):
            paths = [self.path / name for files in staged for name in files.names]
            return WrittenResult(paths, paths[-1].open("rb"))

    def remove_result(self, command: str, replacements: Iterable[File]) -> None:
        """Remove the previous result, so that it is not mistaken for that of a failed run."""
        with self._replace_files([self.stage_files(command, replacements)], ()):
            pass

    def close(self, finished: bool, keep_chunks: bool) -> None:
        if self._staging_directory:
            with suppress(OSError), self._create_lock():
                self._staging_directory.close(keep_chunks)
                if finished:
                    self._staging_directory.remove_abandoned_runs()

    @contextmanager
    def _create_staged_file(self, name: str) -> Iterator[BinaryIO]:
        if not _SAFE_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a name from make_file_name")
        with (
            self._translate_errors(),
            create_synced_file(self.staging_directory.files / name) as stream,
        ):
            yield stream

    @contextmanager
    def _replace_files(
        self, staged: Sequence[StagedFiles], external_files: Sequence[ExternalFile]
    ) -> Iterator[None]:
        """The block runs once the new files are in place, and before another run can commit."""
        staging_directory = self.staging_directory.files
        paths = [self.path / name for files in staged for name in files.names]
        with ExitStack() as stack:
            external_renames = [
                stack.enter_context(file.stage_content()) for file in external_files
            ]
            with self._translate_errors(), self._create_lock():
                stale_paths = self._list_stale_paths(staged)
                self._validate_paths([*paths, *stale_paths, *(f.path for f in external_files)])
                with self._commit_guard(), open_transaction() as rollback:
                    transaction = Transaction(rollback, staging_directory)
                    # Stale files go first: a new name may differ from one of them only in case.
                    transaction.remove_files(stale_paths)
                    for rename_file in external_renames:
                        rename_file(rollback)
                    for path in paths:
                        transaction.replace_file(path, staging_directory / path.name)
                    yield

    def _list_stale_paths(self, staged: Sequence[StagedFiles]) -> list[Path]:
        return [
            path
            for files in staged
            for path in list_result_files(self.path / f"{files.command}.json", files.command)
            if path.name not in files.names
        ]

    def _create_lock(self) -> FileLock:
        """The lock is only held briefly, so that different commands can share a directory."""
        return FileLock(self.path / LOCK_NAME)

    def _translate_errors(self) -> AbstractContextManager[None]:
        return translate_write_errors(self.path, self._option_name)


class _RunFiles(msgspec.Struct):
    files: list[str]


class _PreviousResult(msgspec.Struct):
    run: _RunFiles


def list_result_files(path: Path, command: str) -> list[Path]:
    """List the files of the result at `path` that have its command's prefix, and then `path`."""
    if not path.is_file():
        return []
    try:
        with path.open("rb") as lines:
            head = b"".join(takewhile(ROWS_OPENING.__ne__, lines))
        json = head + b'"rows": []}' if head.endswith(b",\n") else head
        listed_names = msgspec.json.decode(json, type=_PreviousResult).run.files
    except OSError, ValueError, msgspec.DecodeError:
        listed_names = []
    prefixes = (f"{command}.", f"{command}-")
    names = [
        name for name in listed_names if _SAFE_NAME.fullmatch(name) and name.startswith(prefixes)
    ]
    return [*(path.with_name(name) for name in names), path]


def reserve_file_name(name: str, lowercase_names: set[str]) -> str:
    """Return `name`, numbered if it is in `lowercase_names`, and add it to them.

    The comparison ignores case, as the file systems of macOS and Windows do.
    """
    stem, _, extension = name.rpartition(".")
    choices = (f"{stem}-{n}.{extension}" if n > 1 else name for n in count(1))
    unused_name = next(choice for choice in choices if choice.lower() not in lowercase_names)
    lowercase_names.add(unused_name.lower())
    return unused_name
