"""Progress is a bar if one is asked for, lines in a command's log, and otherwise nothing."""

import logging
import re
import sys
import time

import pytest

from duelsvm.training import progress
from duelsvm.training.progress import progress_bar, progress_lines


@pytest.fixture
def log(monkeypatch):
    messages = []
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.01)
    monkeypatch.setattr(logging.getLogger(progress.__name__), "info", messages.append)
    return messages


def next_line(log):
    """Wait for a line that was begun after this call."""
    n_before = len(log)
    deadline = time.monotonic() + 30
    while len(log) < n_before + 2 and time.monotonic() < deadline:
        time.sleep(0.01)
    return log[n_before + 1]


@pytest.mark.parametrize(
    ("shown", "delay", "is_drawn"), [(True, 0, True), (True, 60, False), (False, 0, False)]
)
def test_a_bar_is_drawn_if_asked_for_and_after_its_delay(shown, delay, is_drawn, capsys):
    with progress_bar(shown, 4, "Training", "duel", delay) as bar:
        bar.update(4)
    assert ("4/4" in capsys.readouterr().err) == is_drawn


def test_a_log_follows_the_outermost_work_even_while_it_stands_still(log, capsys):
    with progress_lines():
        with progress_bar(False, 4, "Tuning", " settings") as outer:
            outer.update(1)
            outer.set_postfix_str("best 0.9")
            with progress_bar(False, 9, "Training", "duel"):
                line = next_line(log)
        assert re.fullmatch(r"After \d+ s\. Tuning: +25% 1/4 \[.*, best 0\.9\]", line)
        assert next_line(log).endswith("Still working.")
    assert not capsys.readouterr().err


def test_a_terminal_gets_no_lines(log, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress_lines():
        time.sleep(0.1)
    assert not log
