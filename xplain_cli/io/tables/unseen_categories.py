"""Counting and naming the categories that are new to the model or to the background."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats, to_json_scalar

_MAX_NAMED_CATEGORIES = 5
_NORMAL_FRACTION = 0.1
_NORMAL_COUNT = 4
_MESSAGE = re.compile(r": [\d,]+ (row has|rows have) a level of ")


@dataclass(frozen=True)
class UnseenCategories:
    """The message about one column's unseen categories."""

    text: str
    needs_attention: bool
    """Whether enough rows are affected for a warning rather than a note."""


def is_unseen_categories_message(text: str) -> bool:
    """Return whether `text` is from `report_unseen_categories`."""
    return bool(_MESSAGE.search(text))


def report_unseen_categories(
    table_name: str,
    column_name: str,
    categories: Sequence[Any],
    unseen_codes: Floats,
    row_count: int,
    reference: str = "the model has never seen",
    expected_fraction: float = 0.0,
) -> UnseenCategories:
    """`unseen_codes` holds an index into `categories` for each affected row of `row_count`."""
    codes, counts = np.unique(unseen_codes, return_counts=True)
    top_indices = np.argsort(-counts, kind="stable")[:_MAX_NAMED_CATEGORIES]
    examples = ", ".join(
        f"{to_json_scalar(categories[int(codes[k])])!r:.60} ({counts[k]:,})" for k in top_indices
    )
    remainder_text = (
        f" and {len(codes) - len(top_indices):,} more" if len(codes) > len(top_indices) else ""
    )
    count = len(unseen_codes)
    rows = "1 row has" if count == 1 else f"{count:,} rows have"
    excess = count / row_count - 2 * expected_fraction
    return UnseenCategories(
        f"{table_name}: {rows} a level of {column_name!r} that {reference}: "
        f"{examples}{remainder_text}.",
        excess > _NORMAL_FRACTION and (count > _NORMAL_COUNT or 2 * count > row_count),
    )
