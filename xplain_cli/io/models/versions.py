"""Comparing the library versions that saved a model file with the installed ones."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata

# These are searched for in the bytes, because a file from another version may not load at all.
_SKLEARN_VERSION = re.compile(
    rb"_sklearn_version.{1,200}?(\d+\.\d+(?:\.\d+)?(?:\.?(?:rc|dev|post)\d+)?)", re.S
)
_XGBOOST_BINARY_VERSION = re.compile(rb"\x07version\[#L\0{7}\x03i(.)i(.)i(.)", re.S)
_XGBOOST_JSON_VERSION = re.compile(rb'"version":\s*\[\s*(\d+),\s*(\d+),\s*(\d+)\s*\]')
_ALTERNATIVE_DISTRIBUTIONS = {"xgboost": "xgboost-cpu"}
_VERSION = re.compile(r"\d[0-9a-z.+]{0,40}")
_SURVEYED_SKLEARN_RELEASES = ((1, 4), (1, 10))
"""The first and last release that `breaking_changes.py` covers."""


@dataclass(frozen=True)
class VersionMismatch:
    """A package whose installed version differs from the one that saved the model."""

    package: str
    saved: str
    installed: str


def read_saved_versions(content: bytes) -> dict[str, str]:
    """Find the scikit-learn and XGBoost versions in the bytes of a model file."""
    versions = {}
    if sklearn_match := _SKLEARN_VERSION.search(content):
        versions["scikit-learn"] = sklearn_match[1].decode()
    if b"learner_model_param" in content:
        if binary_match := _XGBOOST_BINARY_VERSION.search(content):
            versions["xgboost"] = ".".join(str(ord(part)) for part in binary_match.groups())
        elif json_match := _XGBOOST_JSON_VERSION.search(content):
            versions["xgboost"] = b".".join(json_match.groups()).decode()
    return versions


def find_mismatches(saved_versions: Mapping[str, str]) -> list[VersionMismatch]:
    """Compare `saved_versions`, by distribution name, with the installed versions."""
    mismatches = []
    for package, version in saved_versions.items():
        if not _VERSION.fullmatch(version):  # it comes from the file, and goes into a pip command
            continue
        for distribution in filter(None, (package, _ALTERNATIVE_DISTRIBUTIONS.get(package))):
            try:
                installed = metadata.version(distribution)
            except metadata.PackageNotFoundError:
                continue
            if parse_release(installed) != parse_release(version):
                mismatches.append(VersionMismatch(distribution, version, installed))
            break
    return mismatches


def describe_mismatches(mismatches: Sequence[VersionMismatch]) -> tuple[list[str], list[str]]:
    """Return the warnings and the notes for a model that loads despite these mismatches."""
    if not mismatches:
        return [], []
    if all(map(_is_compatible, mismatches)):
        return [], [
            f"{_describe_versions(mismatches)} No change between them is known to affect it."
        ]
    return [f"Predictions may differ from those in training. {build_version_hint(mismatches)}"], []


def _is_compatible(mismatch: VersionMismatch) -> bool:
    saved, installed = parse_release(mismatch.saved)[:2], parse_release(mismatch.installed)[:2]
    if saved >= installed:  # an earlier release ignores the settings that a later one added
        return saved == installed
    first, last = _SURVEYED_SKLEARN_RELEASES
    # The boosters keep their model formats backward compatible. scikit-learn does not promise to.
    return mismatch.package != "scikit-learn" or (first <= saved and installed <= last)


def build_version_hint(mismatches: Sequence[VersionMismatch]) -> str:
    """Return sentences that give both versions and the install command."""
    pins = " ".join(f"{mismatch.package}=={mismatch.saved}" for mismatch in mismatches)
    return f"{_describe_versions(mismatches)} Train it again here, or run: pip install {pins}"


def _describe_versions(mismatches: Sequence[VersionMismatch]) -> str:
    saved = " and ".join(f"{mismatch.package} {mismatch.saved}" for mismatch in mismatches)
    installed = " and ".join(f"{mismatch.package} {mismatch.installed}" for mismatch in mismatches)
    return f"The model was saved with {saved}, but this environment has {installed}."


def parse_release(version: str) -> tuple[int, ...]:
    """Return the leading numeric components of `version`, such as (1, 8, 0) for "1.8.0rc1"."""
    release = re.match(r"[\d.]*", version)
    return tuple(int(part) for part in release[0].split(".") if part) if release else ()
