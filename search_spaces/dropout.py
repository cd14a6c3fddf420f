# alias: remove
from search_spaces.networks import dropout as space

__all__ = ["space"]
