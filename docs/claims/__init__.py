"""The rules that judge the claims of the paper and the poster. `make tables` applies them to results/."""

from docs.claims import images, poster, sequences, tables
from docs.claims.judging import CLAIMS, Missing, stored, verdicts

__all__ = ["CLAIMS", "Missing", "images", "poster", "sequences", "stored", "tables", "verdicts"]
