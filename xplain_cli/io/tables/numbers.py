"""Parsing numbers from text, with either decimal separator and with thousands separators."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xplain_cli.data.categories import MISSING_TOKENS
from xplain_cli.data.columns import Bools, Floats
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError
from xplain_cli.io.tables.table_file import TableFile

_SAMPLE_SIZE = 256
_SPACES = "[ '’\u00a0\u202f\u2009]"
_EXPONENT = r"([eE][-+]?\d+)?"
_UNAMBIGUOUS_DECIMAL_POINT = r"\.(\d{0,2}|\d{4,}|.*[eE].*)$|^[-+]?(0\d*|\d{4,})?\."
_UNIT = re.compile(r"[-+]?([^\d\s.,+(#-]*)\s*[-+]?[\d.,]*\d\s*([^\d\s.,)-]\D*)?")


@dataclass(frozen=True)
class FieldExample:
    """The row index and the text of a field that a message quotes."""

    row: int
    text: str

    def format_location(self, table: TableFile, column_index: int) -> str:
        """Return a text such as `data.csv, line 7, column 'age': 'n.a.'`."""
        return f"{table.format_field_location(self.row, column_index)}: {self.text[:60]!r}"


@dataclass
class SeparatorEvidence:
    """What a column's fields show about the role of one separator, the point or the comma."""

    is_decimal: bool = False
    """Whether some field has it as the decimal separator, as 12,5 has the comma."""
    is_thousands: bool = False
    """Whether some field has it as the thousands separator, as 1,234.5 has the comma."""
    ambiguous_masks: list[tuple[int, Bools]] = field(default_factory=list)
    """Each chunk's first row and its mask of fields like 1,234, provisionally read as decimals."""
    example: FieldExample | None = None
    has_trailing_zero: bool = False
    """Whether an ambiguous field ends in 0, as 1,500 does."""


class NumberReader:
    """Reads one column of one table as numbers, a chunk at a time."""

    def __init__(
        self,
        table: TableFile,
        column_index: int,
        options: DataOptions,
        required: bool,
        allow_infinity: bool = False,
    ) -> None:
        self.table, self.column_index, self.options = table, column_index, options
        self.required = required
        """Whether a field that is not a number raises. Otherwise it only sets `first_invalid`."""
        self.allow_infinity = allow_infinity
        self.first_infinite: FieldExample | None = None
        """The first infinite field. Without `allow_infinity`, reading it raises."""
        self.has_integer = self.has_nonzero_integer = False
        """Whether a field has no decimal separator. Tracked until that separator is known."""
        self.first_invalid: FieldExample | None = None
        self.first_zero_padded: FieldExample | None = None
        self.has_booleans = False
        self.evidence = {separator: SeparatorEvidence() for separator in ".,"}

    def read(self, values: pa.Array, start: int) -> Floats:
        """Convert a chunk of `values`, whose first row has the index `start`, to floats."""
        if self.first_invalid:
            return np.zeros(len(values))
        is_text = pa.types.is_string(values.type)
        if is_text and not self.required and not self.first_zero_padded:
            self.first_zero_padded = _find_first_example(_mark_zero_padded(values), values, start)
        # The first fields usually determine the decimal separator, which enables the fast cast.
        if start == 0 and len(values) > 2 * _SAMPLE_SIZE:
            head = self.read(values[:_SAMPLE_SIZE], 0)
            return np.concatenate([head, self.read(values[_SAMPLE_SIZE:], _SAMPLE_SIZE)])
        numbers = None if self.options.missing else self._try_fast_cast(values)
        if numbers is None:
            # The decimal point of a stored number is certain.
            self.evidence["."].is_decimal |= pa.types.is_floating(values.type)
            numbers = self._parse_texts(values.cast(pa.string()), start)
        self.first_infinite = self.first_infinite or _find_first_example(
            np.isinf(numbers), values, start
        )
        if self.first_infinite and not (self.first_invalid or self.allow_infinity):
            raise InputError(
                f"{self.format_location(self.first_infinite)} is infinite, and must be finite. "
                f"Correct the value, or pass --missing={self.first_infinite.text} if it means that "
                "the value is missing."
            )
        if self.first_invalid and self.required:
            raise InputError(self.format_error(self.first_invalid))
        # Rows are sorted and matched by their bytes, so zero and missing must not carry a sign.
        return np.where(np.isnan(numbers), np.nan, numbers + 0.0)

    def format_location(self, example: FieldExample) -> str:
        return example.format_location(self.table, self.column_index)

    def format_error(self, example: FieldExample) -> str:
        """Return the error message for a field that is not a number."""
        text = example.text.strip()[:60]
        hint = f"pass --missing={text!r} if it means that the value is missing"
        if (match := _UNIT.fullmatch(text)) and (unit := match[1] or match[2]):
            hint = f"pass --strip={unit!r} if the number is already in the model's unit"
        elif text[:1] != "#" and any(map(str.isdigit, text)):
            return f"{self.format_location(example)} is not a number. Use a form such as -1234.5."
        return f"{self.format_location(example)} is not a number. Correct the value, or {hint}."

    def _try_fast_cast(self, values: pa.Array) -> Floats | None:
        """Convert `values` in one cast, or return None if any is invalid or ambiguous."""
        point = self.evidence["."]
        if point.is_decimal or pa.types.is_floating(values.type):
            return _try_cast_to_float(values)
        is_text = pa.types.is_string(values.type)
        if is_text and _contains_point(values):
            numbers = _try_cast_to_float(values)
            if numbers is not None:
                point.is_decimal = bool(
                    _match_pattern(values[:_SAMPLE_SIZE], _UNAMBIGUOUS_DECIMAL_POINT).any()
                )
            return numbers if point.is_decimal else None
        if is_text and self.evidence[","].is_decimal:
            return _try_cast_to_float(pc.replace_substring(values, ",", "."))
        numbers = _try_cast_to_float(values)
        if numbers is not None:
            self._record_integers(numbers)
        return numbers

    def _record_integers(self, integers: Floats) -> None:
        if not self.has_nonzero_integer:
            finite = integers[np.isfinite(integers)]
            self.has_integer |= len(finite) > 0
            self.has_nonzero_integer = bool(finite.any())

    def _parse_texts(self, values: pa.Array, start: int) -> Floats:
        """Parse each unique text, and record the evidence on both separators."""
        encoded = values.fill_null("").dictionary_encode()
        codes = encoded.indices.to_numpy()
        texts = pc.utf8_trim_whitespace(encoded.dictionary)
        is_missing = pc.is_in(texts, pa.array([*MISSING_TOKENS, *self.options.missing]))
        texts = pc.if_else(is_missing, "nan", texts)
        numbers = self._try_fast_cast(texts)
        if numbers is not None:
            return numbers[codes]
        texts = self._normalize_texts(texts)
        is_valid = _match_pattern(texts, rf"(?i)^[-+]?(\d+{_EXPONENT}|nan|inf|infinity)$")
        self._record_integers(texts.filter(pa.array(is_valid)).cast(pa.float64()).to_numpy())
        canonical_texts = texts
        is_ambiguous = {
            separator: _match_pattern(texts, rf"^[-+]?[1-9]\d{{0,2}}[{separator}]\d{{3}}$")
            for separator in ".,"
        }
        for separator, other_separator in (".,", ",."):
            is_ungrouped = _match_pattern(
                texts, rf"^[-+]?(\d+[{separator}]\d*|[{separator}]\d+){_EXPONENT}$"
            )
            grouped_pattern = (
                rf"^[-+]?[1-9]\d{{0,2}}([{other_separator}]\d{{2,3}})*[{other_separator}]\d{{3}}"
                rf"([{separator}]\d*)?$"
            )
            is_grouped = _match_pattern(texts, grouped_pattern) & ~is_ambiguous[other_separator]
            is_unambiguous = is_grouped | (is_ungrouped & ~is_ambiguous[separator])
            self.evidence[separator].is_decimal |= bool(is_unambiguous.any())
            self.evidence[other_separator].is_thousands |= bool(is_grouped.any())
            if is_ambiguous[separator].any():
                evidence, row_mask = self.evidence[separator], is_ambiguous[separator][codes]
                evidence.ambiguous_masks.append((start, row_mask))
                evidence.example = evidence.example or _find_first_example(row_mask, values, start)
                evidence.has_trailing_zero |= bool(
                    _match_pattern(texts, "0$")[is_ambiguous[separator]].any()
                )
            rewritten_texts = pc.replace_substring(
                pc.replace_substring(texts, other_separator, ""), separator, "."
            )
            canonical_texts = pc.if_else(
                pa.array(is_ungrouped | is_grouped), rewritten_texts, canonical_texts
            )
            is_valid |= is_ungrouped | is_grouped
        self.first_invalid = _find_first_example(~is_valid[codes], values, start)
        return (
            pc.if_else(pa.array(is_valid), canonical_texts, "nan")
            .cast(pa.float64())
            .to_numpy()[codes]
        )

    def _normalize_texts(self, texts: pa.Array) -> pa.Array:
        """Remove --strip units and grouping spaces, and convert booleans to digits."""
        for unit in sorted(filter(None, self.options.strip), key=len, reverse=True):
            literal = rf"\s*{re.escape(unit)}\s*"
            texts = pc.replace_substring_regex(texts, rf"^([-+]?){literal}|{literal}$", r"\1")
        texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), "−", "-")
        is_space_grouped = _match_pattern(texts, rf"^[-+]?\d{{1,3}}({_SPACES}\d{{3}})+([.,]\d*)?$")
        if is_space_grouped.any():
            joined = pc.replace_substring_regex(texts, _SPACES, "")
            texts = pc.if_else(pa.array(is_space_grouped), joined, texts)
        for word, digit in (("true", "1"), ("false", "0")):
            is_match = pc.equal(pc.ascii_lower(texts), word)
            self.has_booleans |= bool(pc.any(is_match).as_py())
            texts = pc.if_else(is_match, digit, texts)
        return texts


def _try_cast_to_float(values: pa.Array) -> Floats | None:
    try:
        if len(values) > 2048:  # Arrow continues slowly after a failure, so try the head first.
            values[:64].cast(pa.float64(), safe=False)
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _match_pattern(texts: pa.Array, pattern: str) -> Bools:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _contains_point(texts: pa.Array) -> bool:
    """Search the bytes of all `texts` at once, which is 20 times as fast as searching each."""
    _, offsets, content = texts.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
    return start < stop and b"." in content[start:stop].to_pybytes()


def _mark_zero_padded(texts: pa.Array) -> Bools:
    has_leading_zero = pc.and_(pc.starts_with(texts, "0"), pc.greater(pc.binary_length(texts), 1))
    is_padded = pc.and_(has_leading_zero, pc.ascii_is_decimal(texts))
    return is_padded.fill_null(False).to_numpy(zero_copy_only=False)


def _find_first_example(mask: Bools, values: pa.Array, start: int) -> FieldExample | None:
    row = int(mask.argmax())
    return FieldExample(start + row, str(values[row].as_py())) if mask[row] else None
