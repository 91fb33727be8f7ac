import os
import re
from pathlib import Path

import pytest

PAGES = [page for page in (Path(__file__).parents[2] / "docs").glob("*.md") if page.stem != "performance"]
MANUAL = "".join(page.read_text(encoding="utf-8") for page in PAGES)


def commands(kjt):
    return re.findall(r"^  (\w+) ", kjt("--help"), re.MULTILINE)


def test_version_names_the_instruction_set(kjt):
    assert re.fullmatch(r"kjt \d+\.\d+\.\d+ \((avx512|avx2|neon|scalar)\)\n", kjt("--version"))
    assert kjt("--version", env=os.environ | {"KJT_ISA": "scalar"}).endswith("(scalar)\n")
    assert "KJT_ISA is 'avx-2', but must be" in kjt.fails(
        2, "--version", env=os.environ | {"KJT_ISA": "avx-2"}
    )


def test_every_command_has_help(kjt):
    assert {"spec", "batch", "init", "embed", "inspect"} <= set(commands(kjt))
    for command in commands(kjt):
        assert kjt(command, "--help").startswith(f"usage: kjt {command} ")
        assert kjt("help", command) == kjt(command, "-h")


def test_the_manual_has_every_command(kjt):
    assert [command for command in commands(kjt) if not re.search(rf"kjt {command}\b", MANUAL)] == []


def test_help_explains_every_option(kjt):
    for command in commands(kjt):
        options = re.findall(r"^ +(?:-\w, )?--.*", kjt(command, "--help"), re.MULTILINE)
        assert options
        assert [line for line in options if not re.search(r" [a-z]+ [\w-]+", line.split("--", 1)[1])] == []


def test_the_manual_names_only_options_that_exist(kjt):
    helps = kjt("--help") + "".join(kjt(command, "--help") for command in commands(kjt))
    named = set(re.findall(r"`(--[\w-]+)", MANUAL))
    others = {"--sharding", "--optimizer", "--config-settings"}  # kjt-shard's and pip's
    assert named - set(re.findall(r"--[\w-]+", helps)) == others


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "usage: kjt COMMAND"),
        ("embedd", "there is no command 'embedd'"),
        ("--verbose", "there is no option '--verbose'"),
        ("batch spec.json", "FILE is missing\nTry 'kjt batch --help'."),
        ("batch spec.json rows.csv more.csv", "'more.csv' is one argument too many"),
        ("batch spec.json rows.csv --fast", "there is no option --fast"),
        ("batch spec.json rows.csv -x", "there is no option -x"),
        ("batch spec.json rows.csv --dedup=yes", "--dedup takes no value"),
        ("batch spec.json rows.csv --batch-size", "--batch-size needs a value"),
        ("batch spec.json rows.csv --batch-size 0", "whole number from 1 to 281474976710656, not '0'"),
        ("batch spec.json rows.csv --batch-size 1k", "not '1k'"),
        ("batch spec.json rows.csv --separator ab", "the separator is 'ab'"),
        ("batch - -", "only one input can be standard input"),
        ("init spec.json", "--output MODEL is missing"),
        ("init spec.json -o m --seed -1", "not '-1'"),
        ("init spec.json -o m --seed 18446744073709551616", "from 0 to 18446744073709551615"),
        ("embed m rows.csv -o out --threads 1025", "from 0 to 1024"),
        ("embed m rows.csv -o -", "add --raw"),
        ("embed m rows.csv -o out --lines out", "--lines and --output both name out"),
        ("embed m rows.csv -o ./rows.csv", "would replace the input ./rows.csv"),
        ("embed m rows.csv --spec spec.json -o spec.json", "--spec and --output both name spec.json"),
        ("inspect -", "give --spec"),
    ],
)
def test_bad_usage_exits_with_2(kjt, spec, line, message):
    assert message in kjt.fails(2, *line.split())


def test_messages_carry_no_terminal_commands(kjt):
    assert "'?[2J'" in kjt.fails(2, "\x1b[2J")
    assert "?[2J" in kjt.fails(1, "spec", "\x1b[2J")


def test_jemalloc_serves_allocations_unless_a_sanitizer_does(kjt, spec):
    env = os.environ | {"MALLOC_CONF": "stats_print:true,stats_print_opts:Jablx"}
    statistics = kjt.succeeds("batch", "spec.json", "rows.csv", env=env).stderr.decode()
    requests = sum(map(int, re.findall(r'"nrequests":\s*(\d+)', statistics)))
    assert requests == 0 if os.environ["KJT_SANITIZED"] == "true" else requests > 100
