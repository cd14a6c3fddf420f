"""Tables from OpenML. Each is downloaded once, as its ARFF file and the two JSON files that describe that."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from benchmark.data import download
from benchmark.errors import InputError

PREFIX = "openml:"
API = "https://www.openml.org/api/v1/json/data"

T = TypeVar("T")


class Feature(msgspec.Struct):
    """What OpenML says of a column."""

    name: str
    data_type: str
    is_target: bool = False
    is_ignore: bool = False
    is_row_identifier: bool = False


class _Features(msgspec.Struct):
    feature: list[Feature]


class _Description(msgspec.Struct):
    url: str
    md5_checksum: str


@dataclass(frozen=True)
class OpenmlTable:
    name: str
    path: Path
    """Of its ARFF file, which has OpenML's checksum."""
    features: list[Feature]


def table(name: str) -> OpenmlTable:
    """Give the table of `openml:ID`."""
    if not (found := re.fullmatch(f"{PREFIX}0*([1-9][0-9]{{0,9}})", name)):
        raise InputError(f"{name!r} has no number; give the data set's id, as in {PREFIX}44957.")
    number = found[1]
    about = _answer(f"{number}.json", number, "data_set_description", _Description)
    features = _answer(f"{number}.features.json", f"features/{number}", "data_features", _Features).feature
    path = download.fetch(download.RemoteFile(f"openml/{number}.arff", (about.url,), about.md5_checksum))
    return OpenmlTable(PREFIX + number, path, features)


def _answer(file: str, question: str, key: str, kind: type[T]) -> T:
    """Give what OpenML answers under this key. It answers an id that it does not have with status 412."""
    try:
        path = download.fetch(download.RemoteFile(f"openml/{file}", (f"{API}/{question}",), key))
    except InputError as error:
        if "status 412" in str(error):
            raise InputError(f"OpenML has no data set {file.partition('.')[0]}; check the id.") from error
        raise
    try:
        return msgspec.convert(msgspec.json.decode(path.read_bytes())[key], kind, strict=False)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}); delete it, and repeat the command.") from error
