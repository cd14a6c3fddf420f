# alias: remove
from search_spaces.networks import ibp as space

__all__ = ["space"]
