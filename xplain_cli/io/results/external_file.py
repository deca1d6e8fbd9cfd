"""An output file at a user-specified path, which may be outside the output directory."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from xplain_cli.io.results.system_errors import translate_write_errors
from xplain_cli.io.results.transaction import Transaction, create_synced_file, open_transaction


@dataclass(frozen=True)
class ExternalFile:
    """The file that the option `flag` names, such as --junit."""

    path: Path
    flag: str
    """The option that gave `path`."""
    content: bytes

    @contextmanager
    def stage_content(self) -> Iterator[Callable[[ExitStack], None]]:
        """Write the content beside `path`, and yield a function that renames it transactionally."""
        with ExitStack() as cleanup:
            with translate_write_errors(self.path, self.flag):
                if is_stream := _is_stream(self.path):
                    with self.path.open("ab") as device:
                        device.write(self.content)
                else:
                    target = self.path.resolve()
                    target.parent.mkdir(parents=True, exist_ok=True)
                    directory = TemporaryDirectory(
                        dir=target.parent, prefix=".xplain-", ignore_cleanup_errors=True
                    )
                    staged_path = Path(cleanup.enter_context(directory), target.name)
                    with create_synced_file(staged_path) as stream:
                        stream.write(self.content)

            def rename_file(rollback: ExitStack) -> None:
                if not is_stream:
                    with translate_write_errors(self.path, self.flag):
                        Transaction(rollback, staged_path.parent).replace_file(target, staged_path)

            yield rename_file

    def write(self) -> None:
        with self.stage_content() as rename_file, open_transaction() as rollback:
            rename_file(rollback)


def _is_stream(path: Path) -> bool:
    """Whether `path` is a device, a named pipe or a descriptor. These are appended to."""
    is_descriptor = path.match("/dev/std*") or path.match("/dev/fd/*")
    return is_descriptor or (path.exists() and not path.is_file())
