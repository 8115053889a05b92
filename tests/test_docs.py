"""The code in the manual, the docstrings and the examples runs."""

import contextlib
import doctest
import io
import re
import runpy
import shlex
from pathlib import Path

import pytest

import duelsvm as package

ROOT = Path(__file__).parents[1]
OTHER_TOOLS = ROOT / "docs" / "other-tools.md"  # which tests/other_tools runs
PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - {OTHER_TOOLS})]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_command(line, duelsvm):
    """Run a line's last command if it is duelsvm or python, and give its standard output."""
    program, *arguments = shlex.split(line.split(" && ")[-1], comments=True)
    program = program.removeprefix(".venv/bin/")
    if program == "duelsvm":
        return duelsvm("", *arguments).out
    if program == "pytest":  # the README's command for these very tests
        return ""
    assert program == "python", line
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if arguments[0] == "-c":
            exec(arguments[1], {})
        else:
            runpy.run_path(ROOT / "examples" / Path(arguments[0]).name, run_name="__main__")
    return printed.getvalue()


def check_page(page, duelsvm):
    """Run a page's examples in order, in an empty folder.

    A text block straight after a block of commands is what they print, with ... for any gap.
    """
    example = r"^```(sh|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    namespace = {}
    for language, code, shown in re.findall(example, page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()):
                exec(code, namespace)
            continue
        printed = "".join(run_command(line, duelsvm) for line in code.splitlines())
        if shown:
            assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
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
        package.KernelLogistic,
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
