"""The examples in the README and the docs do what they show."""

import doctest
import re
import shlex

import pytest
from support import ROOT, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    assert pages
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pages_with("pycon")
def test_python(page):
    examples = "\n".join(blocks(page, "pycon"))
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0


@pages_with("console")
def test_commands(page):
    for example in re.split(r"^\$ kldiv ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        command, shown = example.split("\n", 1)
        result = run(*shlex.split(command))
        printed = result.stdout + result.stderr
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


@pages_with("cpp")
def test_cpp_is_an_example_that_ctest_runs(page):
    sources = [path.read_text("utf-8") for path in ROOT.glob("examples/*.cpp")]
    for block in blocks(page, "cpp"):
        assert any(block in source for source in sources)


def test_links():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
