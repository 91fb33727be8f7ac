import doctest
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("docs/python.md", 10),
        ("docs/spec.md", 4),
        ("docs/serving.md", 14),
        ("docs/formats.md", 3),
        ("tests/python/tour.txt", 40),
    ],
)
def test_the_manuals_examples_run(tmp_path, monkeypatch, request, name, least):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / name).read_text(encoding="utf-8").replace("```", "\n")
    if "kjt.train(" in text:
        request.getfixturevalue("_needs_rank")
    examples = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
    result = doctest.DocTestRunner().run(examples)
    assert result.attempted == text.count("\n>>> ") > least
    assert result.failed == 0
