"""The order in which designs are tried, and the climb over C and gamma within each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from operator import attrgetter

import numpy as np

from duelsvm.core.sparse import leading_columns
from duelsvm.steps.warp.shaping import by_range, by_rank, by_value, first_curves
from duelsvm.tuning.auto.candidates import Balance, Candidate, Design, Setting
from duelsvm.tuning.auto.contest import Contest

STARTS = {"ranks": by_rank, "minmax": by_range, "none": by_value}
FIRST = {"laplacian": Setting(1.5, 4.0), "rbf": Setting(1.0, 4.0)}
GAMMA_STEP, C_STEP = 2.7, 5.0
GAMMA_LIMITS, C_LIMITS = (0.004, 300), (0.02, 3000)
Steps = Sequence[tuple[float, ...]]
"""Along gamma and along C."""
SQUARE: Steps = list(product((-1, 0, 1), repeat=2))
CROSS: Steps = [(0, 0), (0, -1), (0, 1), (-1, 0), (1, 0)]
HALF_SQUARE: Steps = list(product((-0.5, 0, 0.5), repeat=2))
MAX_MOVES = 5
MAX_ROUNDS = 5
WORDS_SHARES = (0.5, 0.1, 0.9)
SHARED_UNIT = 20  # The widest column is at most so many times the median one.
RARE, DOMINANT = 1 / 3, 2 / 3  # of the largest class, and of all rows
# In standard errors: the lead that a more elaborate model needs, and one that ends its rival.
WORTHWHILE, DECISIVE = 0.5, 4.0

merit_of = attrgetter("merit")


def climb(
    contest: Contest, design: Design, start: Setting, around: Steps = SQUARE, moves: int = MAX_MOVES
) -> Candidate:
    """Try the settings around the best one, until none of them is better."""
    run, tried, centre = contest.trying(design), set[tuple[float, float]](), (0.0, 0.0)
    best: Candidate | None = None
    for _ in range(moves):
        wanted = {}
        for up, along in around:
            place = centre[0] + up, centre[1] + along
            gamma = start.gamma * GAMMA_STEP ** place[0]
            penalty = start.C * C_STEP ** place[1]
            is_allowed = (
                GAMMA_LIMITS[0] < gamma < GAMMA_LIMITS[1] and C_LIMITS[0] < penalty < C_LIMITS[1]
            )
            if is_allowed and place not in tried:
                wanted[Setting(gamma, penalty)] = place
        if not wanted:
            break
        tried.update(wanted.values())
        leader = max(run(list(wanted)), key=merit_of)
        if best and not leader.leads(best, WORTHWHILE):
            return max(best, leader, key=merit_of)
        best, centre = leader, wanted[leader.setting]
    assert best
    return best


def _started(contest: Contest, n_curved: int, start: str, like: Design) -> Design:
    scales_rest = start == "minmax" and not n_curved
    curves = contest.each(
        lambda fold, _: first_curves(fold[0].X, n_curved, STARTS[start], scales_rest), contest.folds
    )
    return contest.designed(curves, replace(like, start=start))


def _balances(contest: Contest) -> list[Balance]:
    """List the other ways to treat rare classes, unless the user has weighed them."""
    rows = contest.folds[-1][0]
    sizes = np.bincount(rows.labels)
    if contest.svm.class_weight is not None or sizes[sizes > 0].min() > RARE * sizes.max():
        return []
    by_probabilities = contest.svm.probability and sizes.max() > DOMINANT * sizes.sum()
    return [Balance.DUELS] * bool(by_probabilities) + [Balance.ANSWERS] * (
        not contest.scoring.is_accuracy
    )


def _unless_bettered(incumbent: Candidate, *rivals: Candidate) -> Candidate:
    best = max([incumbent, *rivals], key=merit_of)
    return best if best.leads(incumbent, WORTHWHILE) else incumbent


def _share_a_unit(contest: Contest, n_curved: int) -> bool:
    ranges = np.ptp(leading_columns(contest.folds[-1][0].X, n_curved), axis=0)
    ranges = ranges[ranges > 0]
    return bool(len(ranges) and ranges.min() < ranges.max() < SHARED_UNIT * np.median(ranges))


def improve(contest: Contest, lines: list[Candidate], n_rounds: int) -> Candidate:
    """Reshape each line's warps again and again, while that helps and it is not far behind."""
    best = max(lines, key=merit_of)
    for _ in range(n_rounds):
        later = [climb(contest, contest.learned_from(it), it.setting, CROSS) for it in lines]
        best = max([best, *later], key=merit_of)
        pairs = zip(lines, later, strict=True)
        lines = [
            new
            for old, new in pairs
            if new.leads(old, WORTHWHILE) and not best.leads(new, DECISIVE)
        ]
    return best


def _first(contest: Contest, n_curved: int) -> Candidate:
    """Settle what all later designs share: the balance, and the words' share."""
    kernel, start = ("laplacian", "ranks") if n_curved else ("rbf", "none")
    design = _started(contest, n_curved, start, Design(kernel=kernel, start=start, curves=[]))
    best = climb(contest, design, FIRST[kernel])
    if n_curved and len(design.curves[0].features):
        others = (replace(design, sparse_share=share) for share in WORDS_SHARES[1:])
        rivals = [climb(contest, contest.designed(it.curves, it), best.setting) for it in others]
        best = max(best, *rivals, key=merit_of)
    others = (replace(best.design, balance=balance) for balance in _balances(contest))
    start_at = FIRST[kernel]._replace(C=FIRST[kernel].C / C_STEP)
    return _unless_bettered(best, *(climb(contest, it, start_at) for it in others))


def choose(contest: Contest, n_curved: int) -> Candidate:
    """Find the best design and setting. A simpler one wins where the folds cannot tell."""
    first = _first(contest, n_curved)
    like = replace(first.design, kernel="rbf")
    starts = ["minmax"] + ["none"] * _share_a_unit(contest, n_curved)
    plain = [climb(contest, _started(contest, n_curved, it, like), FIRST["rbf"]) for it in starts]
    if not n_curved:
        best = _unless_bettered(first, *plain)
    else:
        simple = max(plain, key=merit_of)
        ranked = contest.designed(like.curves, like)
        smooth = max(simple, climb(contest, ranked, simple.setting), key=merit_of)
        best = _unless_bettered(simple, improve(contest, [first, smooth], MAX_ROUNDS))
    if best.design.balance is Balance.DUELS:  # A warp may have made the weights needless.
        unweighted = replace(best.design, balance=Balance.NONE)
        best = _unless_bettered(climb(contest, unweighted, best.setting), best)
    return climb(contest, best.design, best.setting, HALF_SQUARE, moves=1)


def refine(contest: Contest, design: Design, start: Setting) -> Candidate:
    """Suit a chosen design to more rows, where every fit is dear."""
    best = climb(contest, contest.designed(design.curves, design), start, CROSS)
    return improve(contest, [best], 2) if design.rounds else best
