# alias: remove
from search_spaces.networks import bpd as space

__all__ = ["space"]
