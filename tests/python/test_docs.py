"""The examples in the Markdown pages run and print what they show, and the links resolve.

A page's examples run from top to bottom, with one Python namespace, in a folder that holds only
`examples/`. docs/internals/testing.md says how to write one.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import treefold
from support import COMMAND, need, need_cuda

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "bench/*.md", "docs/**/*.md", "src/**/*.md")
    for path in ROOT.glob(pattern)
)
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)

# What an example may name in a first line "# Needs ...". Each skips the test if that is missing.
NEEDS = {
    "PyTorch": lambda: need("torch"),
    "Dask": lambda: need("dask.array"),
    "xarray": lambda: need("xarray"),
    "JAX": lambda: need("jax"),
    "a CUDA GPU": lambda: need_cuda("numpy"),
    "Graphviz": lambda: shutil.which("dot") or pytest.skip("no Graphviz"),
    "mpirun or torchrun": lambda: pytest.skip("the example is one rank of a job"),
    "a download of GPT-2": lambda: pytest.skip("the example downloads a model"),
}


@dataclass
class Block:
    page: str
    line: int
    language: str
    text: str

    @property
    def needs(self):
        marker = re.match(r"# Needs (.*)\.\n", self.text)
        return marker[1].split(" and ") if marker else []


def blocks_of(page):
    text = (ROOT / page).read_text()
    for fence in FENCE.finditer(text):
        line = text.count("\n", 0, fence.start(3)) + 1
        yield Block(page, line, fence[2], re.sub(rf"(?m)^{fence[1]}", "", fence[3]))


def run_python(block, names):
    # The blank lines give a traceback the line numbers of the page.
    exec(compile("\n" * (block.line - 1) + block.text, ROOT / block.page, "exec"), names)


def run_python_session(block, names):
    session = doctest.DocTestParser().get_doctest(
        block.text, names, block.page, block.page, block.line - 1
    )
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failures = []
    runner.run(session, out=failures.append, clear_globs=False)
    assert not failures, "".join(failures)
    names.update(session.globs)


def run_shell_session(block, names):
    steps = re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.text)
    assert steps, f"{block.page}:{block.line}: no command starts with '$ '"
    status = 0
    for index, (command, shown) in enumerate(steps):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f"(exit {status}); {command}"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        status = done.returncode
        report = f"{block.page}:{block.line}: `{command}` exits with {status} after\n{done.stdout}"
        shows_status = index + 1 < len(steps) and steps[index + 1][0] == "echo $?"
        assert status == 0 or shows_status, report
        if shown:
            assert doctest.OutputChecker().check_output(shown, done.stdout, doctest.ELLIPSIS), (
                report
            )


RUNNERS = {
    "python": run_python,
    "pycon": run_python_session,
    "console": run_shell_session,
    "fold": lambda block, names: treefold.Program.parse(block.text),
}


def sequences():
    """Each page's examples that need nothing; then each other one, after those above it."""
    for page in PAGES:
        plain = []
        for block in blocks_of(page):
            if block.language not in RUNNERS:
                continue
            if block.needs:
                yield pytest.param([*plain, block], id=f"{page}:{block.line}")
            else:
                plain.append(block)
        if plain:
            yield pytest.param(plain, id=page)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    if COMMAND is None:
        pytest.skip("the command is not built")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    programs = [Path(COMMAND).parent, Path(sys.executable).parent]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, programs)), prepend=os.pathsep)
    monkeypatch.setenv("TREEFOLD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("TREEFOLD_TUNE", raising=False)
    monkeypatch.chdir(tmp_path)
    yield
    treefold.tuning.set_mode(None)


@pytest.mark.parametrize("blocks", list(sequences()))
@pytest.mark.usefixtures("empty_folder")
def test_examples(blocks):
    for requirement in blocks[-1].needs:
        NEEDS[requirement]()
    names = {}
    for block in blocks:
        RUNNERS[block.language](block, names)


def test_no_use_of_the_command_hides_in_a_block_that_is_not_run():
    hidden = [
        f"{page}:{block.line}"
        for page in PAGES
        for block in blocks_of(page)
        if block.language not in RUNNERS and re.search(r"(?m)^(\$ )?treefold \w", block.text)
    ]
    assert not hidden


def prose_of(path):
    return FENCE.sub("", path.read_text())


def anchors_of(path):
    """The names that GitHub gives the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve():
    broken = []
    for page in PAGES:
        source = ROOT / page
        prose = re.sub(r"`[^`\n]*`", "", prose_of(source))
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
            file, _, anchor = link.partition("#")
            target = source.parent / file if file else source
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page}: {link}")
    assert not broken


def test_the_pages_that_sources_name_exist():
    missing = [
        f"{path.relative_to(ROOT)}: {page}"
        for folder in ("bench", "cli", "examples", "include", "python", "src", "tests")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".cpp", ".hpp", ".cl", ".cu", ".inc", ".py", ".txt")
        for page in re.findall(r"docs/[\w/-]+\.md", path.read_text())
        if not (ROOT / page).exists()
    ]
    assert not missing
