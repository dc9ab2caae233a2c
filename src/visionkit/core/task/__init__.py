"""What a label is. The arithmetic that differs between kinds of label stands here, and nowhere else."""

from visionkit.core.task.base import Answers, Array, Task, Thresholds
from visionkit.core.task.multi_label import MULTI_LABEL
from visionkit.core.task.single_label import SINGLE_LABEL

__all__ = ["MULTI_LABEL", "SINGLE_LABEL", "TASKS", "Answers", "Array", "Task", "Thresholds"]

TASKS = {task.name: task for task in (SINGLE_LABEL, MULTI_LABEL)}
