"""Reading and encoding under the newest protocol. Importing this does not import torch."""

import functools

from benchmark.features.encoder import Encoder
from benchmark.protocols import NEWEST
from benchmark.reading import user

load_file = functools.partial(user.load_file, protocol=NEWEST)
from_memory = functools.partial(user.from_memory, protocol=NEWEST)
fit_encoder = functools.partial(Encoder.fit, encoding=NEWEST.encoding)
