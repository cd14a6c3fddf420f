"""The verdicts on what the paper and the poster claim.

claims.toml states the claims, results.toml lists the results that test them, and each other file holds rules.
"""

from analysis.claims import images, poster, sequences, tables
from analysis.claims.judging import CLAIMS, RESULTS, verdicts

__all__ = ["CLAIMS", "RESULTS", "images", "poster", "sequences", "tables", "verdicts"]
