# alias: remove
from search_spaces.networks import bal as space

__all__ = ["space"]
