"""The rules that judge the claims of the paper and the poster. `make tables` applies them to results/."""

from results.scripts.claims import images, poster, sequences, tables
from results.scripts.claims.judging import CLAIMS, Missing, stored, verdicts

__all__ = ["CLAIMS", "Missing", "images", "poster", "sequences", "stored", "tables", "verdicts"]
