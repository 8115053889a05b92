"""Every pairwise strategy against a plain transcription of it, on random tournaments."""

from itertools import combinations

import numpy as np
import pytest
from helpers import PAIRWISE

from duelsvm.strategies.pairwise import as_square, least_error_matching
from duelsvm.strategies.referee import Referee


class Tournament:
    def __init__(self, n, scores, errors, support, start, threshold):
        pairs = list(combinations(range(n), 2))
        self.n, self.start, self.threshold, self.played = n, list(start), threshold, []
        self.score, self.error = dict(zip(pairs, scores, strict=True)), as_square(errors, n)
        self.order = [key[2] for key in sorted(zip(errors, support, pairs, strict=True))]

    def play(self, a, b):
        i, j = sorted((a, b))
        self.played.append((i, j))
        return (i, j) if self.score[i, j] > 0 else (j, i)

    def votes(self):
        return np.bincount([self.play(*pair)[0] for pair in self.score], minlength=self.n)

    def max_wins(self):
        votes, sums = self.votes(), np.zeros(self.n)
        for (i, j), score in self.score.items():
            sums[[i, j]] += score, -score
        return max(range(self.n), key=lambda c: (votes[c], sums[c]))

    def ddag(self):
        live = self.start
        while len(live) > 1:
            live.remove(self.play(live[0], live[-1])[1])
        return live[0]

    def adag(self):
        live = self.start
        while (n := len(live)) > 1:
            bye = [live[n // 2]] if n % 2 else []
            live = [self.play(live[k], live[n - 1 - k])[0] for k in range(n // 2)] + bye
        return live[0]

    def radag(self):
        live = list(range(self.n))
        while len(live) > 1:
            for pair in sorted(min(matchings(live), key=self.cost)):
                live.remove(self.play(*pair)[1])
        return live[0]

    def cost(self, matching):
        return sum(self.error[pair] for pair in matching)

    def eliminate(self, live, needed):
        for i, j in self.order:
            if len(live) > 1 and needed([i in live, j in live]):
                live.discard(self.play(i, j)[1])
        return live.pop()

    def se(self):
        return self.eliminate(set(range(self.n)), all)

    def we(self):
        return self.eliminate(set(range(self.n)), any)

    def vcf(self):
        votes = self.votes()
        is_near = 100 * (votes.max() - votes) <= self.threshold * votes.max()
        return self.eliminate(set(np.flatnonzero(is_near)), any)


def matchings(live):
    if len(live) < 2:
        yield []
        return
    if len(live) % 2:
        yield from matchings(live[1:])
    for partner in live[1:]:
        for rest in matchings([c for c in live[1:] if c != partner]):
            yield [(live[0], partner), *rest]


def random_case(strategy, n, seed):
    rng, n_pairs = np.random.default_rng([n, seed]), n * (n - 1) // 2
    # Rounded, so that ties are common; but RADAG's matchings must be unique to be compared.
    errors = rng.random(n_pairs).round(9 if strategy == "radag" else 1)
    support, threshold = rng.random(n_pairs).round(1), rng.choice([0, 10, 25, 50, 100])
    start = rng.permutation(n) if strategy in ("ddag", "adag") else np.arange(n)
    table = rng.normal(size=(30, n_pairs)) * (rng.random((30, n_pairs)) > 0.05)
    referee = Referee(strategy, n, start, True, threshold, errors, support)
    return referee, table, [Tournament(n, row, errors, support, start, threshold) for row in table]


@pytest.mark.parametrize("n", [2, 3, 4, 5, 7, 8])
@pytest.mark.parametrize("strategy", PAIRWISE)
def test_it_follows_its_definition(strategy, n):
    pairs = list(combinations(range(n), 2))
    for seed in range(4):
        referee, table, tournaments = random_case(strategy, n, seed)
        expected = [getattr(tournament, strategy)() for tournament in tournaments]
        assert referee.decide_scores(table).tolist() == expected
        assert referee.grade(table).argmax(axis=1).tolist() == expected
        for row, tournament, label in zip(table, tournaments, expected, strict=True):
            winner, played = referee.trace(row)
            assert winner == label
            if strategy != "max_wins":  # which stops early
                assert [pairs[duel] for duel in played] == list(dict.fromkeys(tournament.played))


def test_without_break_ties_the_lowest_index_wins():
    _, table, tournaments = random_case("max_wins", 9, 0)
    winners = Referee("max_wins", 9, np.arange(9), break_ties=False).decide_scores(table)
    assert winners.tolist() == [tournament.votes().argmax() for tournament in tournaments]


@pytest.mark.parametrize("strategy", PAIRWISE)
def test_an_unbeaten_class_wins_without_the_shortcut_too(strategy):
    referee, table, _ = random_case(strategy, 13, 0)
    first, second = np.triu_indices(13, 1)
    for champion, row in zip(range(13), table, strict=False):
        row[first == champion], row[second == champion] = 0.1, -0.1
        assert referee.trace(row)[0] == champion


def test_weak_elimination_picks_the_class_whose_first_defeat_is_latest():
    referee, table, tournaments = random_case("we", 12, 0)
    for winner, tournament in zip(referee.decide_scores(table), tournaments, strict=True):
        losers = [tournament.play(*pair)[1] for pair in tournament.order] + list(range(12))
        assert winner == max(range(12), key=losers.index)


@pytest.mark.parametrize("n", [3, 6, 7, 9])
def test_tied_matchings_cost_no_more_than_brute_force(n):
    _, _, (tournament, *_) = random_case("se", n, 0)
    matching = least_error_matching(tournament.error, tuple(range(n)))
    assert len({label for pair in matching for label in pair}) == n // 2 * 2
    assert tournament.cost(matching) == pytest.approx(
        min(map(tournament.cost, matchings(list(range(n)))))
    )
