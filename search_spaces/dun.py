# alias: remove
from search_spaces.networks import dun as space

__all__ = ["space"]
