"""The check of the rooms, on a made-up tree."""

import json
import os
import shlex
import subprocess

import pytest
import rooms

SOUND = {
    "include/kjt/core.h": "int kjt_low(void);",
    "include/kjt/table.h": "#include <kjt/core.h>\nint kjt_high(void);",
    "src/core/a.h": "int a(void);",
    "src/core/a.c": "int a(void) { return 0; }",
    "src/core/b.h": "",
    "src/core/b.c": '#include "core/a.h"\nint kjt_low(void) { return a(); }',
    "src/embedding/table.h": "",
    "src/embedding/table.c": "#include <kjt/table.h>\nint kjt_high(void) { return kjt_low(); }",
    "src/cli/main.h": "",
    "src/python/kjt/one.py": "from .two import x",
    "src/python/kjt/two.py": "if TYPE_CHECKING:\n    from .one import y",
}


@pytest.fixture
def check(tmp_path, capsys):
    def with_lines(added):
        root, commands = tmp_path.resolve(), []
        for name in SOUND | added:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{SOUND.get(name, '')}\n{added.get(name, '')}\n")
        for name in filter(lambda name: name.endswith(".c"), SOUND | added):
            commands.append({"file": name, "output": f"{name}.o"})
            compiler = [*shlex.split(os.environ["KJT_CC"]), "-Iinclude", "-Isrc"]
            subprocess.run([*compiler, "-c", name, "-o", f"{name}.o"], cwd=root, check=True)
        (root / "compile_commands.json").write_text(json.dumps(commands))
        status = rooms.main(str(root), root)
        return status, capsys.readouterr().out.splitlines()[:-1]

    return with_lines


def test_a_sound_tree_passes(check):
    assert check({}) == (0, [])


@pytest.mark.parametrize(
    ("name", "line", "fault"),
    [
        ("src/core/c.h", '#include "embedding/table.h"', "src/core/c includes src/embedding/table"),
        ("src/core/c.h", "#include <embedding/table.h>", "src/core/c includes src/embedding/table"),
        ("src/core/c.h", "#include <kjt/table.h>", "src/core/c includes include/kjt/table"),
        ("src/python/c.h", '#include "cli/main.h"', "src/python/c includes src/cli/main"),
        (
            "src/core/c.c",
            "int kjt_high(void);\nint c(void) { return kjt_high(); }",
            "src/core/c needs kjt_high of src/embedding/table",
        ),
    ],
)
def test_a_use_of_a_later_room_fails(check, name, line, fault):
    assert check({name: line}) == (1, [f"wrong way: {fault}"])


@pytest.mark.parametrize(
    ("name", "line", "fault"),
    [
        ("src/core/a.c", '#include "core/b.h"', "src/core/b includes src/core/a, which includes src/core/b"),
        (
            "src/core/a.c",
            "int kjt_low(void);\nint again(void) { return kjt_low(); }",
            "src/core/b includes src/core/a, which needs kjt_low of src/core/b",
        ),
        (
            "src/python/kjt/two.py",
            "def late():\n    from . import one",
            "src/python/kjt/two imports src/python/kjt/one, which imports src/python/kjt/two",
        ),
    ],
)
def test_a_cycle_fails(check, name, line, fault):
    assert check({name: line}) == (1, [f"cycle: {fault}"])


def test_a_folder_that_is_no_room_fails(check):
    with pytest.raises(SystemExit, match="src/attic/c is in no room"):
        check({"src/attic/c.h": '#include "core/a.h"'})
