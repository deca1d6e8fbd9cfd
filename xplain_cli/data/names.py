"""Locating columns in a header whose names may differ in case, whitespace or Unicode form."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from xplain_cli.exceptions import InputError, format_list, suggest_choice

_UNNAMED_PATTERN = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")


def normalize_text(text: str) -> str:
    """Normalize the case, the whitespace and the Unicode form of `text`."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(words).strip('"\ufeff\u200b\x00')


def normalize_name(name: str) -> str:
    """Normalize a column name, so that equivalent names compare equal."""
    # LightGBM stores names with underscores in place of spaces.
    return normalize_text(name).replace(" ", "_")


def is_unnamed(name: str) -> bool:
    """Return whether `name` is the placeholder of a saved index or of a trailing separator."""
    return _UNNAMED_PATTERN.fullmatch(name.strip()) is not None


def locate_columns(
    requested_names: Sequence[str], names: Sequence[str], table_name: str
) -> list[int | None]:
    """Return the index in `names` of each of `requested_names`, or None where there is none.

    An exact match takes precedence over one after normalization.
    """
    names = _apply_pandas_names(names, set(requested_names))
    indices_by_name: dict[str, int] = {}
    normalizers: tuple[Callable[[str], str], ...] = (
        str,
        str.strip,
        _replace_whitespace,
        normalize_name,
    )
    for normalize in normalizers:
        unmatched_indices = defaultdict(list)
        for index in sorted(set(range(len(names))) - set(indices_by_name.values())):
            unmatched_indices[normalize(names[index])].append(index)
        pending = [name for name in dict.fromkeys(requested_names) if name not in indices_by_name]
        match_counts = Counter(map(normalize, pending))
        for name in pending:
            indices = unmatched_indices[normalize(name)]
            if len(indices) > 1:
                raise InputError(
                    f"{table_name} has more than one column called {name!r} (columns "
                    f"{format_list(j + 1 for j in indices)}). Remove or rename all but one."
                )
            if indices and match_counts[normalize(name)] == 1:
                indices_by_name[name] = indices[0]
    return [indices_by_name.get(name) for name in requested_names]


def locate_required_columns(
    requested_names: Sequence[str], names: Sequence[str], table_name: str
) -> list[int]:
    """Return the index in `names` of each of the model's inputs. Raise if any is missing."""
    indices = locate_columns(requested_names, names, table_name)
    if missing_names := [
        name for name, index in zip(requested_names, indices, strict=True) if index is None
    ]:
        used_indices = set(indices)
        other_names = [name for j, name in enumerate(names) if j not in used_indices and name]
        other_names_text = (
            f" Its other columns are {format_list(other_names)}." if other_names else ""
        )
        hint = "Add or rename them."
        if prefixes := [
            name
            for name in other_names
            if any(missing_name.startswith(f"{name}_") for missing_name in missing_names)
        ]:
            hint = (
                f"If they are dummies of {format_list(prefixes)}, make them as in training, or "
                "save the model as a Pipeline with a OneHotEncoder."
            )
        raise InputError(
            f"{table_name} lacks columns that the model needs: "
            f"{format_list(missing_names)}.{other_names_text} {hint}"
        )
    return [index for index in indices if index is not None]


def locate_option_column(name: str, names: Sequence[str], table_name: str, flag: str) -> int:
    """Return the index in `names` of the column that the option `flag` names, or raise."""
    (index,) = locate_columns([name], names, table_name)
    if index is None:
        raise InputError(
            f"{flag}: {table_name} has no column {name!r}. {suggest_choice(name, names)}"
        )
    return index


def find_name_index(name: str, names: Sequence[str]) -> int | None:
    """Return the index of `name`, or of the only name that is equal after normalization."""
    if name in names:
        return names.index(name)
    matches = [j for j, other in enumerate(names) if normalize_name(other) == normalize_name(name)]
    return matches[0] if len(matches) == 1 else None


def get_display_names(keys: Sequence[str], header_names: Sequence[str]) -> list[str]:
    """Return the model's names, with the header's spaces where the model stores underscores."""
    display_names = []
    for key, name in zip(map(str.strip, keys), map(str.strip, header_names), strict=True):
        if len(key) == len(name):
            key = "".join(
                character if key_character == "_" and character.isspace() else key_character
                for key_character, character in zip(key, name, strict=True)
            )
        display_names.append(key)
    return display_names if len(set(display_names)) == len(display_names) else list(keys)


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Add a suffix to repeated names, as pandas does: `a`, `a.1`."""
    counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        unique_names.append(f"{name}.{counts[name]}" if counts[name] else name)
        counts[name] += 1
    return unique_names


def _apply_pandas_names(names: Sequence[str], requested_names: set[str]) -> list[str]:
    """Give blank and repeated names those that pandas would, where the model expects them."""
    nonblank_names = [name or f"Unnamed: {j}" for j, name in enumerate(names)]
    return [
        pandas_name if pandas_name in requested_names else name
        for name, pandas_name in zip(names, deduplicate_names(nonblank_names), strict=True)
    ]


def _replace_whitespace(name: str) -> str:
    return re.sub(r"\s", "_", name.strip())
