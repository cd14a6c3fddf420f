# alias: remove
from search_spaces.networks import plain as space

__all__ = ["space"]
