"""run.json, study.json and model.json: dataclasses as JSON, which keeps the keys that this version does not know."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from analysis.files import write_atomically
from benchmark.errors import InputError
from benchmark.protocol import PROTOCOL

T = TypeVar("T")

FORMAT = 1
"""Rises when the layout of the files changes. A new key or column is no such change."""


def parse(
    text: str | bytes, kind: type[T], source: Path | str, complete: Callable[[Any], None] | None = None
) -> T:
    """Read a document as its class. `complete` first adds the keys that an older one lacks."""
    try:
        stored = json.loads(text)
        if stored["format"] <= (newest := getattr(kind, "newest_format", FORMAT)):
            if complete:
                complete(stored)
            return msgspec.convert(stored, kind)
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise InputError(
            f"{source} is damaged ({error}); restore it, or make it again in another folder."
        ) from error
    raise InputError(f"{source} has format {stored['format']}, newer than {newest}; upgrade depthbench.")


def dump(document: Any, earlier: str | bytes | None = None) -> str:
    """With whatever the `earlier` text of such a document holds that its class has no field for."""
    fields = msgspec.to_builtins(document, enc_hook=lambda scalar: scalar.item())  # NumPy's
    if earlier is not None:
        stored = json.loads(earlier)
        fields = _carried(fields, stored, msgspec.to_builtins(msgspec.convert(stored, type(document))))
    return json.dumps(fields, indent=1, allow_nan=False) + "\n"


def read_document(path: Path, kind: type[T]) -> T:
    if not path.is_file():
        raise InputError(f"{path.parent} is not a {path.stem}: it has no {path.name}.")
    return parse(path.read_bytes(), kind, path)


def write_document(path: Path, document: Any) -> None:
    write_atomically(path, dump(document, path.read_bytes() if path.exists() else None))


def _carried(new: Any, stored: Any, known: Any) -> Any:
    """`new`, and those parts of `stored` that `known` lacks."""
    if all(isinstance(each, dict) for each in (new, stored, known)):
        kept = {key: _carried(value, stored.get(key), known.get(key)) for key, value in new.items()}
        return kept | {key: value for key, value in stored.items() if key not in known and key not in new}
    if all(isinstance(each, list | tuple) for each in (new, stored, known)) and len(new) == len(stored):
        return list(map(_carried, new, stored, known))
    return new


def refuse_newer_protocol(number: int, source: Path | str) -> None:
    if number > PROTOCOL.number:
        raise InputError(f"{source} has protocol {number}, which this depthbench lacks; upgrade it.")


def refuse_other_protocol(folder: Path) -> None:
    """Refuse to add to a run or a study whose cells were made by other rules than today's."""
    number = _protocol_of(folder)
    refuse_newer_protocol(number, folder)
    if number < PROTOCOL.number:
        raise InputError(
            f"{folder} has protocol {number}, and this depthbench runs only protocol {PROTOCOL.number}; "
            "give another --out. `report` still opens it."
        )


def default_folder(name: str) -> Path:
    """Name the folder of a command without --out. It lies beside the usual one if that has another protocol."""
    folder = Path("results", "runs", name)
    if _protocol_of(folder) == PROTOCOL.number:
        return folder
    return folder.with_name(f"{name}-protocol{PROTOCOL.number}")


def _protocol_of(folder: Path) -> int:
    """A new folder has today's protocol. So has one with a damaged file, which its own reader will explain."""
    for name in ("run.json", "study.json"):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            return int(json.loads((folder / name).read_bytes())["protocol"])
    return PROTOCOL.number
