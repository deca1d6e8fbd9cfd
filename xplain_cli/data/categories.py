"""Matching texts to the categories and classes that a model was fitted on."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from xplain_cli.data.columns import FeatureSpec, Floats, to_json_scalar
from xplain_cli.data.names import normalize_text

MISSING_TOKENS = {"", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaT", "NULL", "null", "None"}
MISSING_TOKENS |= {"NaN", "nan", "-NaN", "-nan", r"\N"}
"""Texts that are read as a missing value, unless the model has them as categories."""
_BOOLEAN_VALUES = {"true": 1, "false": 0}
_NUMBER_PATTERN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_THOUSANDS_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class CategoryEncoder:
    """Encodes texts as indices into `categories`: the fitted ones, followed by unseen ones."""

    def __init__(
        self,
        spec: FeatureSpec,
        extra_missing_tokens: Collection[str] = (),
        fill_value: str | None = None,
    ) -> None:
        """`fill_value` is --fill-missing: the fitted category, if any, that encodes missing."""
        self.categories = [
            pd.Timestamp(value) if isinstance(value, np.datetime64) else value
            for value in spec.categories
        ]
        self.fitted_category_count = len(self.categories)
        self._missing_tokens = {
            "",
            *extra_missing_tokens,
            *(() if isinstance(spec.missing_value, str) else MISSING_TOKENS),
        }
        self._codes_by_text = {str(category): code for code, category in enumerate(self.categories)}
        self._codes_by_text |= {
            category: code
            for code, category in enumerate(self.categories)
            if isinstance(category, str)
        }
        if "" in extra_missing_tokens:
            self._codes_by_text.pop("", None)
        self._codes_by_number = {
            to_json_scalar(category): code
            for code, category in enumerate(self.categories)
            if isinstance(to_json_scalar(category), int | float)
        }
        self._is_numeric = len(self._codes_by_number) == self.fitted_category_count > 0
        normalized_codes = {
            _normalize_category(category): code
            for code, category in enumerate(self.categories)
            if category != ""
        }
        match_counts = Counter(map(_normalize_category, self.categories))
        self._codes_by_normalized_text = {
            text: code for text, code in normalized_codes.items() if match_counts[text] == 1
        }
        # A model trained after astype(str) has the text of a missing value as a category.
        self._missing_code = self._codes_by_text.get("nan", self._codes_by_text.get("<NA>"))
        if fill_value and (fill_code := self.find_code(fill_value)) is not None:
            self._missing_code = fill_code
        self._unseen_codes: dict[Any, int] = {}

    def find_code(self, text: str, normalize: bool = True) -> int | None:
        """Return the index of the fitted category that `text` denotes, or None.

        `1.0` matches 1 and `true` matches True. With `normalize`, case and whitespace are ignored.
        """
        code = self._codes_by_text.get(text, self._codes_by_text.get(text.strip()))
        if code is None and self._codes_by_number:
            code = self._codes_by_number.get(_parse_number(text))  # type: ignore[arg-type]
        if code is None and normalize and self._codes_by_normalized_text:
            code = self._codes_by_normalized_text.get(_normalize_category(text))
        return code

    def find_recased_texts(self, texts: Sequence[str], reference_texts: Sequence[str]) -> set[str]:
        """Return the `texts` that are new, and differ in case from a category of the reference."""
        known = set(map(str.strip, reference_texts))
        fitted = {text.casefold() for text in known & self._codes_by_text.keys()}
        return {
            text
            for text in texts
            if text.strip() not in known
            and text.strip().casefold() in fitted
            and self.find_code(text, normalize=False) is None
        }

    def encode_texts(self, texts: Sequence[str], unseen_texts: Collection[str] = ()) -> Floats:
        """Return the code of each of a table's unique `texts`, with NaN for missing.

        Each of `unseen_texts` becomes a category of its own, even if it resembles a fitted one.
        """
        text_set = set(texts)
        codes = {}
        for text in sorted(texts):
            code = self.find_code(text)
            if text.strip() in self._missing_tokens and text not in self._codes_by_text:
                # `None` denotes the category `none`, unless the table also has the text `none`.
                if code is None or str(self.categories[code]) in text_set:
                    code = self._missing_code
            elif code is None or text in unseen_texts:
                code = self._add_category(text)
            codes[text] = np.nan if code is None else code
        return np.array([codes[text] for text in texts], dtype=float)

    def _add_category(self, text: str) -> int:
        number = _parse_number(text) if self._is_numeric else None
        text = unicodedata.normalize("NFC", text) if self.fitted_category_count else text
        category = text if number is None else number
        if category not in self._unseen_codes:
            self._unseen_codes[category] = len(self.categories)
            self.categories.append(category)
        return self._unseen_codes[category]


def find_category_index(text: str, categories: Sequence[Any]) -> int | None:
    """Return the index of the category that `text` denotes, or None."""
    return CategoryEncoder(FeatureSpec(categories=tuple(categories))).find_code(text)


def _normalize_category(category: Any) -> str:
    text = normalize_text(str(category))
    if isinstance(category, date) or text[4:5] == "-":
        text = re.sub(r"[ t]00:00:00(\.0+)?$", "", text)
    return re.sub(r"^(-?)0*(\d+)(\.0+)?$", r"\1\2", text)


def _parse_number(text: str) -> int | float | None:
    text = text.strip().lower()
    if not _NUMBER_PATTERN.fullmatch(text) or _THOUSANDS_PATTERN.fullmatch(text):
        return _BOOLEAN_VALUES.get(text)
    if text.lstrip("+-").isdigit() and len(text) < 100:
        return int(text)
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else number
