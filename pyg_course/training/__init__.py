"""The one loop, for every task and loader."""

from pyg_course.training.inference import evaluate, predict
from pyg_course.training.loop import fit
from pyg_course.training.progress import History

__all__ = ["History", "evaluate", "fit", "predict"]
