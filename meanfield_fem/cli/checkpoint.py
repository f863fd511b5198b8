"""A command's checkpoint, which lies in its folder of results."""

import sys
from argparse import Namespace
from dataclasses import dataclass
from typing import Self

from ..io.checkpoint import Checkpoint, Saved
from ..journal import Inputs
from ..parallel import Comm


@dataclass
class JobCheckpoint(Checkpoint):
    """It outlasts the computation, until the results are on the disk."""

    quiet: bool = False
    finished: bool = False

    consent = "--force"

    @classmethod
    def of(cls, arguments: Namespace) -> Self:
        """Return the checkpoint that a command's options describe."""
        path, every = arguments.out / f"checkpoint-{arguments.command}", arguments.checkpoint_every
        every = Checkpoint.every if every is None else every
        return cls(path, every, overwrite=arguments.force, quiet=arguments.quiet)

    def open(self, inputs: Inputs, comm: Comm) -> Saved:
        saved = super().open(inputs, comm)
        if saved.resumed and comm.rank == 0 and not self.quiet:
            print(f"Resuming from {self.path}", file=sys.stderr, flush=True)
        return saved

    def finish(self, comm: Comm) -> None:
        self.finished = True

    def release(self, comm: Comm) -> None:
        """Remove it, unless this command made no use of it. Collective."""
        if self.finished:
            self.remove(comm)
