import html
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

QUICK = "--target label --strategy we,ovr -C 10 --gamma 5 --cv 3"


@pytest.fixture
def copies(duelsvm):
    """Write four copies of each of 60 rows, whose labels are noise."""
    rng, origin = np.random.default_rng(0), np.arange(240) % 60
    table = pd.DataFrame(rng.normal(size=(60, 4))[origin]).add_prefix("x")
    labels = rng.choice(["no", "yes"], 60)[origin]
    table.assign(origin=origin + 1, label=labels).to_csv("d.csv", index=False)


@pytest.mark.usefixtures("copies")
@pytest.mark.parametrize("flag", ["drop", "weight", "groups", "time"])
def test_the_folds_keep_copies_together(flag, duelsvm):
    duelsvm(f"compare d.csv {QUICK} --{flag} origin -o r.csv")
    assert pd.read_csv("r.csv")["accuracy"].mean() < 0.7  # Parted, they would score nearly 1.


@pytest.mark.usefixtures("copies")
@pytest.mark.parametrize("metric", ["f1", "neg_log_loss", "roc_auc"])
def test_the_reports_command_repeats_the_run(metric, duelsvm):
    flags = f"--groups origin --scoring {metric} --seed 3 --no-break-ties"
    outcome = duelsvm(f"compare d.csv {QUICK} {flags} --report r.html -o r.csv")
    assert f"highest {metric}" in outcome.lines[-1]
    page = html.unescape(Path("r.html").read_text("utf-8"))
    command = re.search("<th>Command</th><td>duelsvm (.*?)</td>", page)[1]
    duelsvm("", *shlex.split(command), "-o", "again.csv")
    pd.testing.assert_series_equal(*(pd.read_csv(it)[metric] for it in ("r.csv", "again.csv")))


def test_each_notice_names_its_data_set(duelsvm):
    table = pd.DataFrame({"x": np.arange(120) % 7, "label": np.arange(120) % 3})
    table.to_csv("clean.csv", index=False)
    table.insert(1, "name", [f"person {row}" for row in range(120)])
    table.assign(label=table["label"].mask(table.index == 5)).to_csv("messy.csv", index=False)
    notices = duelsvm("compare clean.csv messy.csv --strategy we -C 1 --gamma 1").err.splitlines()
    assert len(notices) == 2
    assert all("messy: " in notice for notice in notices)
    assert any("'name'" in notice for notice in notices)
