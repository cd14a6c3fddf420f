"""For libraries that take a setting only from the environment or from a global."""

import contextlib
from collections.abc import Iterator, MutableMapping
from typing import Any


@contextlib.contextmanager
def overriding(mapping: MutableMapping[str, Any], **values: Any) -> Iterator[None]:
    """Set these entries for a while, and then put the whole mapping back as it was."""
    before = dict(mapping)
    mapping.update(values)
    try:
        yield
    finally:
        for key in mapping.keys() - before.keys():
            del mapping[key]
        mapping.update(before)
