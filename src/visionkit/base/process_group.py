"""The processes that share one run under `torchrun`. A process alone is a group of one, and needs no torch."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from visionkit.errors import TrainingError

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        """Whether this is the process that writes and reports."""
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This process's part of `count` items: each item has exactly one process, in order."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def gather(self, value: T) -> list[T]:
        """Every process's value, in order of rank."""
        if self.size == 1:
            return [value]
        import torch.distributed

        values: list[Any] = [None] * self.size
        with _reporting_loss_of_contact():
            torch.distributed.all_gather_object(values, value)
        return values

    def on_rank_zero(self, work: Callable[[], T]) -> T:
        """Only rank 0 does `work`, and all get its result. For writing, and for decisions that must agree."""
        return cast(T, self.gather(work() if self.is_rank_zero else None)[0])

    def all_reduce(self, tensor: Any) -> None:
        """Replace a tensor, in every process, with the sum of theirs."""
        if self.size > 1:
            import torch.distributed

            with _reporting_loss_of_contact():
                torch.distributed.all_reduce(tensor)


SINGLE_PROCESS = ProcessGroup()


def is_rank_zero() -> bool:
    return os.environ.get("RANK", "0") == "0" or not _launched()


def processes_on_this_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def current_processes() -> ProcessGroup:
    """The group that this process has joined, if any."""
    distributed = sys.modules.get("torch.distributed")
    if _launched() and distributed and distributed.is_initialized():
        return ProcessGroup(distributed.get_rank(), distributed.get_world_size())
    return SINGLE_PROCESS


def _launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and "MASTER_ADDR" in os.environ


@contextmanager
def joined_processes() -> Iterator[ProcessGroup]:
    """Join the processes that `torchrun` started, if it did. The group stays open for later fits."""
    if not _launched():
        yield SINGLE_PROCESS
        return
    import atexit

    # Imported later, `nn` would keep the group in its default arguments, and gloo's threads could abort the exit.
    import torch.distributed.nn

    if not torch.distributed.is_initialized():
        nccl = torch.cuda.is_available() and torch.distributed.is_nccl_available()
        torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo")
        atexit.register(torch.distributed.destroy_process_group)
    processes = current_processes()
    yield processes
    processes.gather(None)  # Nobody goes on until rank 0 has written the result.


@contextmanager
def _reporting_loss_of_contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TrainingError(
            f"Another process of this run failed ({str(error).splitlines()[0]}). See its message, then start "
            "the run again with --resume (resume=True)."
        ) from error
