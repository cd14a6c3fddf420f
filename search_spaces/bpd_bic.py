# alias: remove
from search_spaces.networks import bpd_bic as space

__all__ = ["space"]
