"""The one loop, for every task and loader."""

from pyg_course.training.devices import choose_device, from_first_rank
from pyg_course.training.inference import bind, evaluate, predict
from pyg_course.training.loop import fit
from pyg_course.training.progress import History

__all__ = ["History", "bind", "choose_device", "evaluate", "fit", "from_first_rank", "predict"]
