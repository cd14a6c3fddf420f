# alias: remove
from search_spaces.networks import sdepth as space

__all__ = ["space"]
