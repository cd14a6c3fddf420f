"""The labels of a column of categories: which spellings are one label, and which code each has."""

import functools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmark.data.dataset import UNSEEN
from benchmark.reading import limits
from benchmark.reading.columns import Cells, as_text, distinct, flags
from benchmark.reading.text import MISSING, NO_VALUE, key, label_order, tidy


@dataclass
class Labels:
    """The labels in all chunks of a column. If `exact`, each spelling is one, and only an empty cell is missing."""

    parts: list[Cells]
    exact: bool

    @functools.cached_property
    def tally(self) -> list[pa.Array]:
        """The different texts, and their counts."""
        texts = pa.chunked_array([as_text(cells).cast(pa.large_string()) for cells in self.parts])
        return texts.drop_null().value_counts().flatten()

    @functools.cached_property
    def by_key(self) -> dict[str, Counter[str]]:
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for text, count in zip(*(each.to_pylist() for each in self.tally), strict=True):
            found[key(text)][tidy(text)] += count
        return found

    @property
    def mostly_distinct(self) -> bool:
        texts, counts = self.tally
        folded = pc.utf8_lower(pc.utf8_trim_whitespace(texts))  # `key` is too slow for a million identifiers
        filled = ~flags(pc.is_in(folded, pa.array(sorted(NO_VALUE))))
        different = len(folded.filter(filled).unique())
        return different >= limits.MIN_ROWS and 4 * different > 3 * counts.to_numpy()[filled].sum()

    @property
    def missing(self) -> Counter[str]:
        """The texts that are taken for a missing value."""
        labels = () if self.exact else (MISSING - {""}) & self.by_key.keys()
        return sum(map(self.by_key.__getitem__, sorted(labels)), Counter())

    @functools.cached_property
    def spellings(self) -> list[list[str]]:
        """Each label's spellings, the commonest first, in the order of the labels' codes."""
        keys = sorted(self.by_key.keys() - ({""} if self.exact else MISSING), key=label_order)
        found = [self.by_key[label] for label in keys]
        # Case is all that tells the genotypes AA, Aa and aa apart, or the letters of an alphabet.
        letters = sum(len(label) == 1 and len(self.by_key[label]) > 1 for label in keys)
        if self.exact or (len(keys) == 1 and len(keys[0]) <= 2) or letters > 10:
            return [[text] for each in found for text in sorted(each)]
        return [sorted(each, key=lambda text: (-each[text], text)) for each in found]


def codes_of(cells: Cells, categories: tuple[str, ...]) -> np.ndarray:
    """Give each cell's position among the categories, `UNSEEN`, or NaN if it is missing."""
    exact, by_key = _codes(categories)
    texts, rows = distinct(cells)
    found = [exact[t] if t in exact else exact.get(tidy(t), by_key.get(key(t), UNSEEN)) for t in texts]
    return np.array(found, np.float64)[rows]


@functools.lru_cache(256)
def _codes(categories: tuple[str, ...]) -> tuple[dict[str, float], dict[str, float]]:
    """Give the codes by the labels as they are, and by their other spellings."""
    exact = {label: float(code) for code, label in enumerate(categories)}
    keys = Counter(map(key, categories))
    codes = {key(label): code for label, code in exact.items() if keys[key(label)] == 1}
    if set(codes) == {"false", "true"}:
        codes |= {"0": codes["false"], "1": codes["true"]}
    bare = Counter(label.lstrip("0") for label in codes)  # a spreadsheet drops leading zeros
    digits = [label for label in codes if label.isascii() and label.isdigit()]
    codes |= {each.lstrip("0") or "0": codes[each] for each in digits if bare[each.lstrip("0")] == 1}
    return exact, codes | dict.fromkeys(MISSING, math.nan)
