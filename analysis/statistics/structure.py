"""What the layers' probabilities, which a run stores as `profile`, say of a network."""

import pandas as pd


def dropout_kept(profiles: pd.Series) -> pd.Series:
    """Give the chance that a unit which is on in one draw is off in the next: sum(pi (1 - pi)) / sum(pi).

    For plain dropout that is its rate. A shut layer adds nothing to it, and a faint one little.
    """
    pi = profiles.dropna().astype(str).str.split().explode().astype(float)
    return (pi * (1 - pi)).groupby(level=0).sum() / pi.groupby(level=0).sum()
