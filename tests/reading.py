"""Reading and encoding under the newest protocol. Importing this does not import torch."""

import functools

from benchmark.data.encoder import Encoder
from benchmark.protocol import PROTOCOL
from benchmark.reading import user

load_file = functools.partial(user.load_file, protocol=PROTOCOL)
from_memory = functools.partial(user.from_memory, protocol=PROTOCOL)
fit_encoder = functools.partial(Encoder.fit, encoding=PROTOCOL.encoding)


def remarks_of(read):
    """Give the texts of the remarks on what was read."""
    return tuple(remark.text for remark in read.remarks)
