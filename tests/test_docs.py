import re
from pathlib import Path

import pytest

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
