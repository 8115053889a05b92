"""The automatic search's stages: which designs are tried, and in what order.

`choose` finds the kernel and the warp, by exact fits of a few thousand rows at most. It starts from
the evidence, and goes on to RBF and to gradients only while they lead. `fit_logistic` and `refine`
then suit the winner to all the rows that pay. Within each design, `climb` finds gamma and C.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from duelsvm.core.machine.basis import Basis
from duelsvm.core.sparse import leading_columns
from duelsvm.models import BASIS_SIZE
from duelsvm.search.contest import Candidate, Contest, Design, Setting
from duelsvm.table.warp import Curves, by_range, by_rank, by_value, first_curves
from duelsvm.training.splits import balanced_batches

STARTS = {"ranks": by_rank, "minmax": by_range, "none": by_value}
FIRST = Setting(gamma=1.0, C=3.0)
LIKELY = Setting(gamma=0.1, C=0.02), Setting(gamma=20, C=10)  # where a climb may start
LOWEST = Setting(gamma=0.004, C=0.004)
HIGHEST = Setting(gamma=300, C=1000)
GAMMA_STEP = 2.7
C_STEP = 3.0

Steps = Sequence[tuple[float, float]]  # a setting's neighbours, in steps along gamma and along C
ALONG_C: Steps = [(0, 0), (0, -1), (0, 1)]
FINELY_ALONG_C: Steps = [*ALONG_C, (0, -0.5), (0, 0.5)]
AROUND: Steps = [*ALONG_C, (-1, 0), (-1, 1), (1, 0), (1, -1)]  # A wider kernel wants a larger C.
CLOSE_AROUND: Steps = [(0, -0.5), (0, 0.5), (-0.5, 0), (-0.5, 0.5), (0.5, 0), (0.5, -0.5)]

MAX_MOVES = 6  # of one climb
MAX_ROUNDS = 5  # of reshaping a warp
REFINING_ROUNDS = 2
OTHER_WORD_SHARES = (0.1, 0.9)  # after a half
SHARED_UNIT = 20  # Columns may share a unit if the widest is at most so many times the median one.
RARE = 1 / 3  # of the largest class

# Leads, in standard errors.
WORTHWHILE = 0.5  # which a more elaborate model needs
CONVINCING = 2.0  # which overrules the evidence, or the logistic loss, on noisy rows
DECISIVE = 4.0  # which ends a rival

NOISY = 0.4  # of the log-loss of knowing nothing but the classes' shares
LOGISTIC_C = 7.0  # times the squared hinge's, whose scores are less than half as large
MOST_MISSED = 0.15  # the signal that lies outside a basis's span, over the noise
PROBING_ROWS = 300


def choose(contest: Contest) -> Candidate:
    """Find the best kernel, warp and setting."""
    first = leader = _first_candidate(contest)
    is_trusted = trusts_evidence(contest, first)

    def is_hopeful(probe: Candidate) -> bool:
        return probe.leads(leader, WORTHWHILE) if is_trusted else not leader.leads(probe, DECISIVE)

    def challenge(kernel: str, start: str) -> Candidate:
        """Try a plain scaling at the leader's gamma, and climb only if it may yet win."""
        design = _started(contest, replace(first.design, kernel=kernel), start)
        return climb(contest, design, _likely(leader.setting), is_hopeful=is_hopeful)

    leader = _unless_bettered(leader, challenge("rbf", "minmax"))
    if _share_a_unit(contest):
        leader = _unless_bettered(leader, challenge("rbf", "none"))
    if not contest.layout.first_word:  # There is nothing to warp.
        return leader
    if is_trusted:
        best = improve(contest, [leader], MAX_ROUNDS)
        return best if best.leads(first, CONVINCING) else first

    # On clean rows the evidence may overfit, and gradients then do better from a plain start.
    best = improve(contest, [leader, challenge("laplacian", "ranks")], MAX_ROUNDS)
    return climb(contest, best.design, best.setting, CLOSE_AROUND, known=best)


def refine(contest: Contest, best: Candidate, keeps_gamma: bool) -> Candidate:
    """Suit an exact model to more rows, where every fit is costly."""
    refined = climb(contest, best.design, best.setting, ALONG_C if keeps_gamma else AROUND)
    return improve(contest, [refined], REFINING_ROUNDS) if best.design.rounds else refined


def fit_logistic(contest: Contest, best: Candidate) -> Candidate:
    """Give a design the logistic loss, and find its C."""
    design = replace(best.design, is_logistic=True)
    start = best.setting._replace(C=min(LOGISTIC_C * best.setting.C, HIGHEST.C / 2))
    return climb(contest, design, start, FINELY_ALONG_C)


def repeat(contest: Contest, best: Candidate) -> Candidate:
    """Cross-validate the winner of other folds. These learn their own warps, in the same way."""
    design = replace(best.design, rounds=0)
    if design.start == "evidence":
        learned, _ = contest.from_evidence()
        design = contest.normalise(replace(design, curves=learned.curves))
    else:
        design = _started(contest, design, design.start)
    (candidate,) = contest.cross_validator(design)([best.setting])
    for _ in range(best.design.rounds):
        (candidate,) = contest.cross_validator(contest.reshape(candidate))([best.setting])
    return candidate


def is_noisy(contest: Contest, best: Candidate) -> bool:
    """Tell whether the classes overlap so much that little of a row's class can be known."""
    sizes = np.bincount(contest.folds[-1].train.labels)
    shares = sizes[sizes > 0] / sizes.sum()
    return bool(best.log_loss > -NOISY * shares @ np.log(shares))


def trusts_evidence(contest: Contest, best: Candidate) -> bool:
    """Tell whether the evidence knows better than the held-out rows: on two noisy classes.

    All designs are nearly level there, and a search among them would only follow the noise.
    """
    is_learned = best.design.start == "evidence" and not best.design.rounds
    return is_learned and len(contest.rows.classes) == 2 and is_noisy(contest, best)


def basis_suffices(contest: Contest, best: Candidate) -> bool:
    """Tell whether the part of held-out rows that lies outside a basis is lost in their noise."""
    train, test = contest.folds[-1]
    curves = best.design.curves[-1]
    vectors = curves.apply(train.X[next(balanced_batches(train.labels, BASIS_SIZE))])
    basis = Basis(best.models[-1].machine.kernel, vectors)
    probes = curves.apply(test.X[:: 1 + len(test) // PROBING_ROWS])
    missed = 1 - np.square(basis.values(probes) @ basis.whitening).sum(axis=1).mean()
    return bool(missed * 2 * best.setting.C < MOST_MISSED)  # 2·C is the signal over the noise.


def climb(
    contest: Contest,
    design: Design,
    start: Setting,
    steps: Steps = AROUND,
    known: Candidate | None = None,
    is_hopeful: Callable[[Candidate], bool] | None = None,
) -> Candidate:
    """Try the settings around the best one, until none of them is clearly better.

    `known` is the candidate at the start, if it has been tried. Given `is_hopeful`, it first tries
    only the start's gamma, which takes one set of kernel values, and asks whether to go on.
    """
    cross_validate = contest.cross_validator(design)
    tried: dict[tuple[float, float], Candidate] = {(0, 0): known} if known else {}

    def best_around(centre: tuple[float, float], steps: Steps) -> tuple[float, float]:
        places = {}
        for gamma_step, c_step in steps:
            place = centre[0] + gamma_step, centre[1] + c_step
            setting = Setting(start.gamma * GAMMA_STEP ** place[0], start.C * C_STEP ** place[1])
            is_allowed = np.all(np.less(LOWEST, setting) & np.less(setting, HIGHEST))
            if place not in tried and (is_allowed or place == (0, 0)):
                places[place] = setting
        if places:
            tried.update(zip(places, cross_validate(list(places.values())), strict=True))
        return max(tried, key=lambda place: tried[place].merit)

    centre = (0.0, 0.0)
    if is_hopeful:
        centre = best_around(centre, ALONG_C)
        if not is_hopeful(tried[centre]):
            return tried[centre]
    for _ in range(MAX_MOVES):
        last, centre = centre, best_around(centre, steps)
        if not tried[centre].leads(tried[last], WORTHWHILE):
            break
    return tried[centre]


def improve(contest: Contest, candidates: list[Candidate], n_rounds: int) -> Candidate:
    """Reshape each candidate's warps again and again, while that helps and it is not far behind."""
    best = _best_of(*candidates)
    for _ in range(n_rounds):
        reshaped = [climb(contest, contest.reshape(it), it.setting, ALONG_C) for it in candidates]
        best = _best_of(best, *reshaped)
        candidates = [
            new
            for old, new in zip(candidates, reshaped, strict=True)
            if new.leads(old, WORTHWHILE) and not best.leads(new, CONVINCING)
        ]
    return best


def _best_of(*candidates: Candidate) -> Candidate:
    """Give the candidate of most merit; among equals, the first."""
    return max(candidates, key=lambda candidate: candidate.merit)


def _unless_bettered(incumbent: Candidate, *rivals: Candidate) -> Candidate:
    """Keep a candidate, unless the best rival leads it by enough."""
    best = _best_of(incumbent, *rivals)
    return best if best.leads(incumbent, WORTHWHILE) else incumbent


def _first_candidate(contest: Contest) -> Candidate:
    """Start from the evidence, and settle what all later designs share."""
    layout = contest.layout
    if layout.first_word:
        design, setting = contest.from_evidence()
        best = climb(contest, design, _likely(setting), ALONG_C)
        if not trusts_evidence(contest, best):
            best = climb(contest, design, best.setting, known=best)
    else:
        design = _started(contest, Design(kernel="rbf", start="none", curves=[]), "none")
        best = climb(contest, design, FIRST)

    if 0 < layout.first_word < contest.rows.X.shape[1]:
        designs = (contest.normalise(replace(design, word_share=it)) for it in OTHER_WORD_SHARES)
        best = _unless_bettered(best, *(climb(contest, other, best.setting) for other in designs))
    if _may_want_balance(contest):
        balanced = replace(best.design, is_balanced=True)
        best = _unless_bettered(best, climb(contest, balanced, best.setting))
    return best


def _likely(setting: Setting) -> Setting:
    return Setting(*np.clip(setting, *LIKELY).tolist())


def _started(contest: Contest, like: Design, start: str) -> Design:
    """Give a design fresh warps, of one of the `STARTS`."""
    layout = contest.layout
    scales_rest = start == "minmax" and not layout.n_curved

    def start_warp(fold: int, _: int) -> Curves:
        return first_curves(contest.folds[fold].train.X, layout, STARTS[start], scales_rest)

    return contest.normalise(replace(like, start=start, curves=contest.map_folds(start_warp)))


def _may_want_balance(contest: Contest) -> bool:
    """Tell whether a scorer such as f1 may want more rows given to a rare class."""
    metric = contest.metric
    rates_answers = not (metric.is_accuracy or metric.reads_columns or metric.costs)
    sizes = np.bincount(contest.folds[-1].train.labels)
    has_rare_class = sizes[sizes > 0].min() <= RARE * sizes.max()
    return bool(rates_answers and has_rare_class and contest.svm.class_weight is None)


def _share_a_unit(contest: Contest) -> bool:
    """Tell whether the columns' ranges differ, but so little that the differences may matter."""
    ranges = np.ptp(leading_columns(contest.folds[-1].train.X, contest.layout.n_curved), axis=0)
    ranges = ranges[ranges > 0]
    return bool(len(ranges) and ranges.min() < ranges.max() < SHARED_UNIT * np.median(ranges))
