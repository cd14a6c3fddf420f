"""Seeds that derive from what they are for, never from the order in which work happens."""

import hashlib
import json


def derive_seed(*key: int | str) -> int:
    """A 32-bit seed for this key, the same on every machine."""
    return int.from_bytes(hashlib.sha256(json.dumps(key).encode()).digest()[:4], "little")
