"""How the threads of one call work together in compiled code, without the GIL.

They take tasks from a shared counter. The owner of a large task may post it in blocks, which
members with no task left then claim. A waiting member spins briefly, and then sleeps.
"""

from typing import NamedTuple

from duelsvm.native.calling import Ints, helper, inlined
from duelsvm.native.operations import call_back, fetch_add, microseconds, peek, publish, relax

# Places in `Team.counters`. Those that different threads write lie two cache lines apart.
LINE = 16
ORDER, NEXT_TASK, N_FINISHED, N_IDLE, LAST_LOOK, FIRST_MEMBER = range(0, 6 * LINE, LINE)
BLOCKS_LEFT, BLOCKS_DONE = range(2)  # within each member's line

GO_ON, WIND_UP, ABANDON = range(3)  # what the counter at ORDER may hold
LOOK_INTERVAL = 20_000  # microseconds between the caller's visits to Python
SPIN_TIME = 300  # microseconds; a longer wait usually means that the cores are oversubscribed
NO_BLOCK = -1


class Team(NamedTuple):
    """One thread's view of its team. Member 0 is the thread that called."""

    counters: Ints
    member: int
    size: int
    visit_python: int  # the address of a callback, which sleeps a little if given 1


@inlined
def told_to_stop(team: Team) -> bool:
    """Tell whether to stop. The caller looks in on Python meanwhile, for Ctrl-C and deadlines."""
    if team.member == 0:
        now = microseconds()
        last = team.counters[LAST_LOOK]
        if not last <= now < last + LOOK_INTERVAL:
            if last:
                call_back(team.visit_python, 0)
            team.counters[LAST_LOOK] = now
    return peek(team.counters, ORDER) != GO_ON


@inlined
def next_task(team: Team) -> int:
    """Take the next task's number."""
    return fetch_add(team.counters, NEXT_TASK, 1)


@inlined
def finish_task(team: Team) -> None:
    """Count a task as done."""
    fetch_add(team.counters, N_FINISHED, 1)


@inlined
def is_at_work(team: Team, n_tasks: int) -> bool:
    """Tell whether any task is still under way."""
    return peek(team.counters, N_FINISHED) < n_tasks and peek(team.counters, ORDER) != ABANDON


@inlined
def offer_help(team: Team) -> None:
    """Say that this member has no task left."""
    fetch_add(team.counters, N_IDLE, 1)


@inlined
def count_helpers(team: Team) -> int:
    """Count the members that have no task left."""
    return peek(team.counters, N_IDLE)


@inlined
def post_blocks(team: Team, n_blocks: int) -> None:
    """Offer blocks of this member's task to all. It must claim them too, and then await them."""
    own = FIRST_MEMBER + LINE * team.member
    publish(team.counters, own + BLOCKS_DONE, 0)
    publish(team.counters, own + BLOCKS_LEFT, n_blocks)


@inlined
def claim_block(team: Team, owner: int) -> int:
    """Take one of a member's posted blocks, or give `NO_BLOCK`."""
    left = FIRST_MEMBER + LINE * owner + BLOCKS_LEFT
    if peek(team.counters, left) <= 0:
        return NO_BLOCK
    return max(NO_BLOCK, fetch_add(team.counters, left, -1) - 1)


@inlined
def finish_block(team: Team, owner: int) -> None:
    """Count a claimed block as done."""
    fetch_add(team.counters, FIRST_MEMBER + LINE * owner + BLOCKS_DONE, 1)


@helper
def wait(team: Team, since: int) -> None:
    """Let a moment pass, in a wait that began at `since`."""
    if microseconds() - since < SPIN_TIME:
        relax()
    else:
        call_back(team.visit_python, 1)


@helper
def await_blocks(team: Team, n_blocks: int) -> None:
    """Wait for the others to finish the blocks that they claimed."""
    done = FIRST_MEMBER + LINE * team.member + BLOCKS_DONE
    since = microseconds()
    while peek(team.counters, done) < n_blocks and peek(team.counters, ORDER) != ABANDON:
        wait(team, since)
