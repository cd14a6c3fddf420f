# alias: remove
from search_spaces.networks import concrete as space

__all__ = ["space"]
