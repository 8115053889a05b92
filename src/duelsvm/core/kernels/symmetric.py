"""The compiled loop that relates some points to each other, computing each pair once."""

from typing import NamedTuple

from duelsvm.core.kernels.gram import Request, fill
from duelsvm.core.kernels.kernel import Kernel
from duelsvm.core.kernels.points import PADDING, Panel, Points, padded
from duelsvm.native.calling import entry
from duelsvm.native.marks import helper
from duelsvm.native.signatures import Ints
from duelsvm.native.team import Team, next_task, told_to_stop
from duelsvm.native.vectors import transpose_four


class WantedPairs(NamedTuple):
    """Which of the earlier rows each row is related to."""

    own_starts: Ints  # those from here on
    n_leading: int  # and, if it is not one of them, this many at the start


@helper
def _fill_and_mirror(
    kernel: Kernel, points: Points, panel: Panel, strip: Request, top: int, first: int, last: int
) -> None:
    fill(kernel, points, panel, strip, first, last)
    matrix, offsets = strip.out, strip.offsets
    width = offsets[1] - offsets[0]
    for column in range(first, min(last, top), 4):
        for k in range(0, PADDING, 4):
            at = offsets[k] + column
            starts = at, at + width, at + 2 * width, at + 3 * width
            transpose_four(matrix, column * width + top + k, width, matrix, starts)


@entry
def fill_symmetric(
    kernel: Kernel, points: Points, panel: Panel, whole: Request, wanted: WantedPairs, team: Team
) -> None:
    """Compute strips of a padded square matrix up to its diagonal, and mirror them above it."""
    while not told_to_stop(team):
        bottom = len(whole.rows) - PADDING * next_task(team)
        top = bottom - PADDING
        if top < 0:
            return
        strip = Request(whole.rows[top:bottom], whole.offsets[top:bottom], whole.out)
        own = wanted.own_starts[top] // PADDING * PADDING
        leading = min(own, padded(wanted.n_leading)) if bottom > wanted.n_leading else 0
        _fill_and_mirror(kernel, points, panel, strip, top, 0, leading)
        _fill_and_mirror(kernel, points, panel, strip, top, own, bottom)
