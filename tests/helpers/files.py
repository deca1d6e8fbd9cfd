"""Read the files that a command wrote."""


def read_files(directory):
    files = [
        path for path in directory.rglob("*") if path.is_file() and path.name != ".xplain.lock"
    ]
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}
