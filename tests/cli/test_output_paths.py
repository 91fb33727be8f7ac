"""Output paths never lose what a file holds, or what another output wrote."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from test_surroundings import WRITERS

EARLIER = b"an earlier line\n"
EMBED = ["embed", "model.safetensors", "rows.csv"]


@pytest.fixture
def own():
    """A link to standard output, as /dev/stdout is."""
    Path("own").symlink_to("/proc/self/fd/1")
    return "own"


def written_by(kjt, line):
    kjt.succeeds(*line.split(), "-o", "plain")
    return Path("plain").read_bytes()


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize("target", ["/proc/self/fd/1", "/proc/thread-self/fd/1", "descriptors/1"])
def test_a_link_to_standard_output_appends_as_the_shell_asked(kjt, model, line, target):
    Path("descriptors").symlink_to("/proc/self/fd")
    Path("own").symlink_to(target)
    Path("log").write_bytes(EARLIER)
    with open("log", "ab") as log:
        kjt.succeeds(*line.split(), "-o", "own", stdout=log)
    assert Path("log").read_bytes() == EARLIER + written_by(kjt, line)
    assert os.readlink("own") == target


@pytest.mark.parametrize("line", WRITERS)
def test_an_open_file_goes_on_where_it_stood(kjt, model, line, own):
    with open("log", "wb", buffering=0) as log:
        log.write(EARLIER)
        kjt.succeeds(*line.split(), "-o", own, stdout=log)
        log.write(b"later")
    assert Path("log").read_bytes() == EARLIER + written_by(kjt, line) + b"later"


def test_a_file_that_has_lost_its_name_is_written(kjt, model, own):
    with open("gone", "w+b") as gone:
        Path("gone").unlink()
        kjt.succeeds("spec", "rows.csv", "-o", own, stdout=gone)
        gone.seek(0)
        assert gone.read() == written_by(kjt, "spec rows.csv")
    assert Path(own).is_symlink()


def test_a_file_that_another_process_has_open_is_appended_to(kjt, model):
    with open("log", "wb", buffering=0) as log:
        log.write(EARLIER)
        kjt.succeeds("spec", "rows.csv", "-o", f"/proc/{os.getpid()}/fd/{log.fileno()}")
    assert Path("log").read_bytes() == EARLIER + written_by(kjt, "spec rows.csv")


@pytest.mark.parametrize("number", range(3, 8))
def test_a_closed_descriptor_is_not_mistaken_for_a_file_of_the_program(kjt, model, number):
    Path("closed").symlink_to(f"/proc/self/fd/{number}")
    assert "cannot write closed" in kjt.fails(1, *EMBED, "-o", "closed", "--lines", "lines.txt")


def test_a_link_to_a_file_that_is_not_there_yet_stays(kjt, model):
    Path("folder").mkdir()
    Path("folder/latest").symlink_to("../next")
    Path("next").symlink_to("folder/version_2")
    kjt.succeeds("spec", "rows.csv", "-o", "folder/latest")
    assert Path("folder/latest").is_symlink()
    assert Path("folder/version_2").read_bytes() == written_by(kjt, "spec rows.csv")


@pytest.mark.parametrize("other", ["./x", "folder/../x", "here/x", "to_x", "{}/x"])
@pytest.mark.parametrize("exists", [False, True])
def test_two_names_for_one_output_are_refused(kjt, model, other, exists):
    Path("folder").mkdir()
    Path("here").symlink_to(".")
    Path("to_x").symlink_to("x")
    if exists:
        Path("x").write_bytes(EARLIER)
    assert "both name x" in kjt.fails(2, *EMBED, "-o", "x", "--lines", other.format(Path.cwd()))


def test_one_name_in_two_folders_is_two_outputs(kjt, model):
    Path("folder").mkdir()
    kjt(*EMBED, "-o", "x", "--lines", "folder/x")
    assert Path("folder/x").read_text() == "2\n3\n4\n5\n"


def test_standard_output_counts_as_the_file_that_it_is(kjt, model, own):
    assert "both name" in kjt.run(*EMBED, "--raw", "-o", "-", "--lines", own).stderr.decode()
    Path(own).unlink()
    with open("x", "wb") as x:
        assert "both name x" in kjt.fails(2, *EMBED, "-o", "x", "--lines", "-", stdout=x)
    with open("rows.csv", "ab") as rows:
        assert "write into the input rows.csv" in kjt.fails(2, "batch", "spec.json", "rows.csv", stdout=rows)
    with open(model, "ab") as itself:
        message = kjt.fails(2, "quantize", model, "--to", "fp16", "-o", "-", stdout=itself)
        assert "write into the input" in message


def test_an_input_on_standard_input_is_not_replaced(kjt, model):
    with open("rows.csv", "rb") as rows:
        result = subprocess.run([kjt.path, "spec", "-", "-o", "rows.csv"], stdin=rows, check=False)
    assert result.returncode == 2


def test_a_side_file_and_a_part_are_inputs_too(kjt, spec):
    Path("side.csv").write_text("user,age\n7,1\n")
    Path("joined.json").write_text(
        json.dumps(spec | {"joins": [{"name": "s", "file": "side.csv", "on": "user"}]})
    )
    assert "would overwrite the input" in kjt.fails(2, "init", "joined.json", "-o", "side.csv")
    Path("log").mkdir()
    Path("rows.csv").rename("log/part")
    assert "would replace the input" in kjt.fails(2, "batch", "spec.json", "log", "-o", "log/part")
