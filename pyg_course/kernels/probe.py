"""Find out whether Triton works here. It can be installed and still fail, as without a C compiler."""

import logging
from collections.abc import Callable
from functools import cache

import torch

log = logging.getLogger(__name__)


@cache
def passes_trial(launch: Callable[..., None], device: str) -> bool:
    """Whether `launch` sums three messages rightly on `device`. If not, say why, once."""
    x = torch.tensor([[1, 2], [4, 8], [16, 32]], dtype=torch.float32, device=device)
    senders, receivers, ptr = (torch.tensor(v, device=device) for v in ([1, 2, 0], [0, 0, 1], [0, 2, 3, 3]))
    order, out = torch.arange(3, device=device).int(), torch.full_like(x, torch.nan)
    no_factors = [*[x.new_empty(0)] * 4, x.new_empty(0, 0)]
    try:
        launch("weighted_sum", [2], [ptr, senders.int(), order, order, x, *no_factors], [out], 0.0)
        if torch.equal(out, torch.zeros_like(x).index_add_(0, receivers, x[senders])):
            return True
        cause = "a trial sum came out wrong"
    except Exception as error:  # Triton, its compilers and the driver each raise their own
        cause = str(error)
    log.warning("Triton's kernels fail on %s, so layers take the slower `message` path: %s", device, cause)
    return False
