"""Ending a job on every rank, with one message and the right exit status."""

import sys
import time
import traceback
from collections.abc import Callable

from ..core.errors import InputError, SolverError
from ..journal import STOPPED, Stopped
from ..parallel import Comm, world

PATIENCE = 5.0  # seconds that a failed rank waits for the others to fail with it


def supervise(command: Callable[[Comm], None]) -> int:
    """Run `command` on all ranks and return the exit status. A rank that fails alone aborts all."""
    comm = world()
    # On a communicator of its own, the roll call cannot be mistaken for the command's messages.
    roll_call = comm.Dup()
    try:
        command(comm)
    except (InputError, SolverError) as error:
        if _all_arrive(roll_call):
            return fail(error)
        print(_message(error), file=sys.stderr)
        status = _status(error)
    except Stopped:
        if comm.rank == 0:
            print(
                "meanfield-fem: stopped by a signal. Run the same command to go on.",
                file=sys.stderr,
                flush=True,
            )
        comm.barrier()  # the launcher kills the others once one rank has left
        return STOPPED
    except KeyboardInterrupt:
        status = 130
    except Exception:
        traceback.print_exc()
        status = 1
    else:
        return 0
    finally:
        roll_call.Free()
    if comm.size > 1:
        sys.stderr.flush()
        time.sleep(0.2)  # the launcher drops output that it has not forwarded by the abort
        comm.Abort(status)
    return status


def fail(error: InputError | SolverError) -> int:
    """Report once an error that every rank has, and return its exit status."""
    if world().rank == 0:
        print(_message(error), file=sys.stderr, flush=True)
    return _status(error)


def _message(error: Exception) -> str:
    return f"meanfield-fem: error: {error}"


def _status(error: Exception) -> int:
    return 2 if isinstance(error, InputError) else 3


def _all_arrive(comm: Comm) -> bool:
    request, deadline = comm.Ibarrier(), time.monotonic() + PATIENCE
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True
