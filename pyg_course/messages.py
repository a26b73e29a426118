"""Where a run's progress is shown."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def showing_messages() -> Iterator[None]:
    """Print the package's log. Under torchrun, rank 0 speaks for all."""
    logger, handler = logging.getLogger("pyg_course"), logging.StreamHandler(sys.stdout)
    level, propagates = logger.level, logger.propagate
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    logger.addHandler(handler)
    logger.propagate = False  # a library may give the root logger a handler, which would repeat each line
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagates
