"""On random tables, whatever the verdict says is true of the table beside it."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from duelsvm.evaluation.compare import Comparison


def random_comparison(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 1, 2, 3, 8]), rng.integers(2, 6), rng.integers(2, 6)
    levels = rng.choice([0, 0, 1e-6, 0.02, 0.1, 0.2], shape[1])[:, None]
    by_set = rng.choice([0, 0.1]) * rng.random((*shape[:2], 1))
    noise = rng.choice([0, 0, 0.01, 0.2], shape[1])[:, None] * rng.random(shape)
    values = 0.4 + levels + by_set + noise
    rows = [
        (f"d{d}", f"M{m}", fold, *[values[d, m, fold]] * 7)[: len(Comparison.COLUMNS)]
        for d, m, fold in itertools.product(*map(range, shape))
    ]
    return Comparison(pd.DataFrame(rows, columns=Comparison.COLUMNS)), values.mean(axis=2).round(12)


def named(pattern, text):
    found = re.search(pattern, text)
    return {int(number) for number in re.findall(r"M(\d)", found[1])} if found else set()


@pytest.mark.parametrize("seed", range(0, 120, 20))
def test_it_agrees_with_its_table(seed):
    for comparison, means in map(random_comparison, range(seed, seed + 20)):
        text, ranks = comparison.verdict, stats.rankdata(-means, axis=1).mean(axis=0)
        best = named(r"((?:M\d(?:, | and )?)+) (?:has|share|ranks)", text)
        beaten = named(r"beats (.*?)(?:, but not| \()", text)
        assert best == set(np.flatnonzero(ranks == ranks.min())), text
        assert not best & beaten
        overall = means.mean(axis=0).round(12)
        if not best & (highest := set(np.flatnonzero(overall == overall.max()))):
            assert named("is highest for (.*?), at", text) == highest
        if found := re.search(r"p = ([\de.-]+\d|\d)", text):
            assert text.startswith("No method differs") == (float(found[1]) >= 0.05), text
            continue
        assert text.startswith("No method differs") == (not beaten)
        shown = re.search(r"highest accuracy, (\S+%)", text)[1]
        assert {k for k, it in enumerate(overall) if comparison.written(it) == shown} == best
        spared = set(range(len(overall))) - beaten
        lower = {k for k in spared if any(overall[k] <= overall[other] for other in beaten)}
        assert named("lead over (.*?) is", text) == lower


@pytest.mark.parametrize("seed", [2, 3, 11, 14])
def test_the_report_marks_a_difference_only_if_the_verdict_tells_of_one(seed, tmp_path):
    comparison, _ = random_comparison(seed)
    comparison.report(tmp_path / "r")
    is_marked = "▼</td>" in (tmp_path / "r").read_text("utf-8")
    is_told = bool(re.search("significantly beats|Taken alone", comparison.verdict))
    # Ranks over many data sets can show what no single one does.
    assert is_marked == is_told or (is_told and len(comparison.scores) > 1)
