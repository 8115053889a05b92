"""The code in the manual, the docstrings and the examples runs."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import pytest
from sklearn.datasets import load_wine

import duelsvm as package

ROOT = Path(__file__).parents[1]
OTHER_TOOLS = ROOT / "docs" / "other-tools.md"  # which tests/other_tools runs
PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - {OTHER_TOOLS})]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def check_page(page, duelsvm):
    wine = load_wine(as_frame=True).frame
    wine.assign(id=range(len(wine)))[["id", *wine.columns]].to_csv("wine.csv", index=False)
    for line in "".join(blocks(page, "sh")).splitlines():
        if found := re.match(r"(?:.*&& )?(?:\.venv/bin/)?duelsvm (.*)", line):
            duelsvm("", *shlex.split(found[1], comments=True))
    exec("".join(blocks(page, "python")), {})
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, duelsvm):
    check_page(page, duelsvm)


@pytest.mark.parametrize(
    "example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_an_example_runs(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(example, run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    "item",
    [
        package.SVC,
        package.AutoClassifier,
        package.NPSVC,
        package.MulticlassClassifier,
        package.SVMSearchCV,
        package.CellClassifier,
        package.OpenSetClassifier,
        package.TableEncoder,
        package.compress,
        package.stats.paired_t_test,
    ],
)
def test_docstring_examples(item):
    (test,) = doctest.DocTestFinder(recurse=False).find(item, globs={item.__name__: item})
    results = doctest.DocTestRunner().run(test)
    assert (results.failed, results.attempted > 0) == (0, True)
