import re
import runpy
from pathlib import Path

import pytest

import pgmzoo as pz

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    f"{page.name} {number}": code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(
        re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    )
}


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_example_runs_and_prints_only_numbers_that_are_finite(
    example, tmp_path, monkeypatch, capsys, request
):
    if "PGMZOO_DATA" in EXAMPLES[example]:
        monkeypatch.setenv("PGMZOO_DATA", str(request.getfixturevalue("data_folder").resolve()))
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES[example], {})
    assert not re.search(r"\b(nan|inf)\b", capsys.readouterr().out)


def test_the_api_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs" / "reference.py"))["page"]()
    assert (ROOT / "docs" / "api.md").read_text("utf-8") == written, "run docs/reference.py"
    assert all(name in written for name in pz.__all__)


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("tutorials/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
