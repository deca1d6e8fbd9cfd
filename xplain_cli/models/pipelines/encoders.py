"""Reading the fitted categories of a DictVectorizer, category_encoders or skrub step."""

from collections.abc import Hashable, Sequence
from typing import Any

from xplain_cli.models.adapters import get_library_name


def read_dict_vectorizer_inputs(vectorizer: Any) -> dict[str, list[str]]:
    """Return the categories of each input key; the list is empty for a numeric key."""
    categories: dict[str, list[str]] = {}
    for output_name in map(str, vectorizer.feature_names_):
        key, separator, category = output_name.partition(vectorizer.separator)
        categories.setdefault(key, []).extend([category] if separator else [])
    return categories


def read_encoder_categories(step: Any) -> dict[Hashable, Sequence[Any]]:
    """Return the categories by input name, possibly with NaN; empty for other libraries."""
    library = get_library_name(step)
    if library == "skrub" and isinstance(encoders := getattr(step, "transformers_", None), dict):
        return {
            name: encoder.categories_[0]
            for name, encoder in encoders.items()
            if get_library_name(encoder) == "sklearn" and hasattr(encoder, "categories_")
        }
    if library != "category_encoders":
        return {}
    encoder = getattr(step, "ordinal_encoder", None) or step
    class_name = type(encoder).__name__
    if class_name == "OrdinalEncoder":
        mappings = {entry["col"]: entry["mapping"] for entry in encoder.mapping or ()}
    elif class_name in ("CatBoostEncoder", "LeaveOneOutEncoder"):
        mappings = encoder.mapping or {}
    else:
        return {}
    return {
        name: list(mapping if isinstance(mapping, dict) else mapping.index)
        for name, mapping in mappings.items()
    }
