"""Parsing and applying the conditions of --where. Their text is never evaluated."""

import operator
import re
from collections.abc import Sequence

import numpy as np

from xplain_cli.data.categories import MISSING_TOKENS, find_category_index
from xplain_cli.data.column_values import ColumnSource, ColumnValues, parse_ordered_value
from xplain_cli.data.columns import Bools, Column
from xplain_cli.exceptions import OptionError, format_list, suggest_choice

_OPERATOR = re.compile(r"<=|>=|!=|==|[=<>≤≥≠]")
_OPERATOR_ALIASES = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!="}
_ORDER_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MISSING_NAMES = MISSING_TOKENS | {"missing"}
_SYNTAX_HINT = "Write one condition for each --where, as in 'Age<=25' or 'Home=rent,other'."


def match_conditions(conditions: Sequence[str], source: ColumnSource) -> Bools:
    """Return whether each row of `source` satisfies all `conditions`. Raise if none does."""
    masks = []
    for condition in conditions:
        masks.append(_match_condition(condition, source))
        if not masks[-1].any():
            raise OptionError(f"--where {condition!r} matches no row of DATA.")
    is_match = np.logical_and.reduce(masks)
    if not is_match.any():
        raise OptionError(
            f"--where: no row of DATA satisfies all of {format_list(conditions)}. To accept "
            "several values of a column, list them in one condition, as in 'Home=rent,other'."
        )
    return is_match


def _match_condition(condition: str, source: ColumnSource) -> Bools:
    """A missing value fails every order comparison, and `!=` is the complement of `=`."""
    name, symbol, operand = _split_condition(condition, source)
    flag = f"--where {condition!r}"
    values = source.read_column(name, flag)
    if symbol in _ORDER_OPERATORS:
        ordered = values.to_ordered(flag)
        bound = parse_ordered_value(_strip_quotes(operand), ordered.column, flag)
        return _ORDER_OPERATORS[symbol](ordered.values, bound)
    is_equal = _match_values(operand, values, flag)
    return is_equal if symbol == "=" else ~is_equal


def _split_condition(condition: str, source: ColumnSource) -> tuple[str, str, str]:
    """Split at the first operator that follows a column name, which may contain one itself."""
    splits = [
        (condition[: match.start()].strip(), match[0], condition[match.end() :].strip())
        for match in _OPERATOR.finditer(condition)
    ]
    splits = [split for split in splits if split[0] and split[2]]
    if not splits:
        raise OptionError(
            f"--where must have the form COLUMN OPERATOR VALUE, with one of = != < <= > >=; got "
            f"{condition!r}. Quote it, because a shell reads < and > as redirections."
        )
    for name, symbol, operand in splits:
        if source.find_column_name(name) is not None:
            return name, _OPERATOR_ALIASES.get(symbol, symbol), operand
    name = splits[0][0]
    hint = _SYNTAX_HINT if len(splits) > 1 else suggest_choice(name, source.column_names)
    raise OptionError(f"--where {condition!r}: DATA has no column {name!r}. {hint}")


def _match_values(operand: str, values: ColumnValues, flag: str) -> Bools:
    """Commas separate values, unless the whole of `operand` is a category."""
    column = values.column
    category_index = _find_category(operand, column)
    # Among numeric categories, `1,0` would otherwise be the one number 1.0.
    is_one_category = category_index is not None and "," in str(column.categories[category_index])
    texts = [operand] if is_one_category else operand.split(",")
    encoded = np.array([_encode_value(text.strip(), column, flag) for text in texts])
    return np.isin(values.values, encoded) | (np.isnan(values.values) & np.isnan(encoded).any())


def _encode_value(text: str, column: Column, flag: str) -> float:
    if not text:
        raise OptionError(f"{flag} has an empty value. For missing values, write 'missing'.")
    if (category_index := _find_category(text, column)) is not None:
        return category_index
    if text in _MISSING_NAMES:
        return np.nan
    if column.kind != "category":
        return parse_ordered_value(_strip_quotes(text), column, flag)
    categories = map(str, column.categories)
    hint = _SYNTAX_HINT if _OPERATOR.search(text) else suggest_choice(text, categories)
    raise OptionError(f"{flag}: {column.name!r} has no category {text!r}. {hint}")


def _find_category(text: str, column: Column) -> int | None:
    index = find_category_index(text, column.categories)
    return find_category_index(_strip_quotes(text), column.categories) if index is None else index


def _strip_quotes(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
