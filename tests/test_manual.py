"""The manual's commands print what it shows, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from driving import ROOT, slow_after
from typer.testing import CliRunner

from poolcheck.cli.main import app

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


WITH_COMMANDS = [page for page in PAGES if blocks(page, "console")]


@pytest.mark.parametrize("page", slow_after(1, WITH_COMMANDS))
def test_the_commands_of_a_page_in_order(tmp_path, page):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for step in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        command, *shown = step.splitlines()
        done = subprocess.run(
            command,
            shell=True,
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        stated = re.search(r"# exits? (\d+)$", command)  # Without such a comment, it is 0.
        assert done.returncode == (int(stated[1]) if stated else 0), f"{command}\n{done.stdout}"
        printed = [text.split() for text in done.stdout.splitlines()]
        assert [t for t in shown if t != "..." and t.split() not in printed] == [], done.stdout


COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_s_help_has_an_example_that_parses(name):
    shown = CliRunner().invoke(app, [name, "--help"], env={"COLUMNS": "200"}).output
    examples = re.findall(rf"Example: poolcheck {name}\b([^>\n]*)", shown)
    assert examples
    for example in examples:
        COMMANDS[name].make_context(name, shlex.split(example))


def test_the_example_workflow_and_that_of_init_install_poolcheck_alike():
    paths = ROOT / "examples/github-workflow.yml", ROOT / "cli/starters/workflow.yml.txt"
    example, starter = (re.search(r"steps:.*?name: Check", p.read_text(), re.S)[0] for p in paths)
    assert example == starter and "pip install" in example


def test_the_kernels_example():
    exec(blocks("kernels.md", "python")[0], names := {})
    assert names["gradient"].sum() == 4


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        file = PAGES[page].parent / target if target else PAGES[page]
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
