"""The manual is run: each page's examples, in order, in a folder that holds only a copy of data/."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from misstep.cli import main
from misstep.settings import SECTIONS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        elif language == "toml":
            assert set(tomllib.loads(code)) <= set(SECTIONS)
        elif language == "console":
            for line in re.findall(r"^\$ misstep (.*)", code, re.M):
                result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
                assert result.exit_code in (0, 1 if line.startswith("check") else 0), result.output


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_table_reference_is_current():
    written = (ROOT / "docs/tables.md").read_text(encoding="utf-8")
    assert written == runpy.run_path(str(ROOT / "docs/make_tables.py"))["page"](), "run docs/make_tables.py"


def test_every_command_section_and_page_is_listed():
    commands, settings, readme = (
        (ROOT / name).read_text(encoding="utf-8") for name in ("docs/commands.md", "docs/settings.md", "README.md")
    )
    assert [name for name in main.commands if f"| `misstep {name}" not in commands] == []
    assert [name for name in SECTIONS if f"[{name}]" not in settings] == []
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in readme] == []
