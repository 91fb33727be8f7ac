import doctest
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("name", "least"),
    [("python.md", 10), ("vocabularies.md", 5), ("logs.md", 5), ("serving.md", 4), ("live.md", 5)],
)
def test_the_manuals_examples_run(tmp_path, monkeypatch, request, name, least):
    monkeypatch.chdir(tmp_path)
    text = (DOCS / name).read_text(encoding="utf-8").replace("```", "\n")
    if "kjt.train(" in text:
        request.getfixturevalue("_needs_rank")
    examples = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
    result = doctest.DocTestRunner().run(examples)
    assert result.attempted == text.count("\n>>> ") > least
    assert result.failed == 0
