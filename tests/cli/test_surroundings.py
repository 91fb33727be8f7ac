"""Full disks, closed pipes, signals and terminals."""

import os
import pty
import resource
import select
import signal
import subprocess
from pathlib import Path

import pytest

HEADER = b"user,items\n"
MANY_ROWS = b"1,2|3\n" * 200_000  # more than a pipe and the reader's buffers hold


# Every way in which the program writes a file.
WRITERS = [
    "spec rows.csv",
    "batch spec.json rows.csv --format json",
    "batch spec.json rows.csv --format bytes",
    "init spec.json",
    "embed model.safetensors rows.csv",
    "quantize model.safetensors --to fp16",
]
PRINTERS = [
    "--version",
    "inspect model.safetensors",
    *(f"{line} -o - {'--raw' * line.startswith('embed')}" for line in WRITERS),
]


def obey_signals():  # a shell's background jobs start out ignoring interrupts, and nohup's ignore hangups
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def on_faulty_disk(*, named=False, **faults):
    """Options for a run under faulty_disk.c, which explains the faults."""
    variables = {
        f"FAULT_{name.upper()}": str(int(value)) for name, value in {"named": named, **faults}.items()
    }
    environment = os.environ | variables | {"LD_PRELOAD": os.environ["KJT_FAULTY_DISK"]}
    return {"env": environment, "preexec_fn": obey_signals}


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        yield closed


@pytest.fixture
def terminal():
    screen, device = pty.openpty()
    yield screen, device
    os.close(screen)
    os.close(device)


def shown_on(screen):
    text = b""
    while select.select([screen], [], [], 0.05)[0]:
        text += os.read(screen, 4096)
    return text


@pytest.mark.parametrize("line", PRINTERS)
def test_a_full_disk_under_standard_output(kjt, model, line):
    with open("/dev/full", "wb") as full:
        assert "standard output: No space left on device" in kjt.fails(1, *line.split(), stdout=full)


@pytest.mark.parametrize("line", WRITERS)
def test_a_file_that_cannot_be_written_whole_keeps_its_old_content(kjt, model, line):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))  # LLVM's OpenMP needs a file this large

    more = b"".join(b",column%d" % index for index in range(20))
    Path("rows.csv").write_bytes(
        HEADER.strip() + more + b"\n" + (b"1,2|3" + b",4" * 20 + b"\n1,3" + b",5" * 20 + b"\n") * 100
    )
    Path("out").write_text("an earlier result")
    assert "cannot write out" in kjt.fails(1, *line.split(), "-o", "out", preexec_fn=limit_file_size)
    assert "cannot write absent/out" in kjt.fails(1, *line.split(), "-o", "absent/out")


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize("named", [False, True])
def test_a_fault_just_before_the_rename_keeps_the_old_content(kjt, model, line, named):
    Path("out").write_text("an earlier result")
    command = [*line.split(), "-o", "out"]
    assert "cannot write out: No space" in kjt.fails(1, *command, **on_faulty_disk(named=named, full_at=1))
    assert kjt.fails(-signal.SIGINT, *command, **on_faulty_disk(named=named, signal=signal.SIGINT)) == ""

    killed = kjt.run(*command, **on_faulty_disk(named=named, signal=signal.SIGKILL))
    assert killed.returncode == -signal.SIGKILL
    assert Path("out").read_text() == "an earlier result"
    (whole,) = [path.read_bytes() for path in Path().glob("kjt-*.partial")] or [None]
    assert whole or not named
    kjt.succeeds(*command, **on_faulty_disk(named=named))
    assert whole in (None, Path("out").read_bytes())


def test_a_matrix_and_its_lines_change_together(kjt, model, closed_pipe):
    command = ["embed", model, "rows.csv", "-o", "out.npy", "--lines"]
    assert "No space" in kjt.fails(1, *command, "/dev/full")
    for sync in (1, 2):
        assert "No space" in kjt.fails(1, *command, "lines.txt", **on_faulty_disk(full_at=sync))
    for number in (signal.SIGHUP, signal.SIGTERM):
        kjt.fails(-number, *command, "lines.txt", **on_faulty_disk(named=True, signal=number))
    kjt.fails(-signal.SIGPIPE, *command, "-", stdout=closed_pipe, **on_faulty_disk(named=True))


def test_an_ignored_signal_stays_ignored(kjt, spec):
    options = on_faulty_disk(signal=signal.SIGHUP)
    options["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    kjt("init", "spec.json", "-o", "out", **options)
    assert Path("out").exists()


@pytest.mark.parametrize("line", PRINTERS)
def test_a_closed_pipe_ends_the_run(kjt, model, line, closed_pipe):
    assert kjt.fails(-signal.SIGPIPE, *line.split(), stdout=closed_pipe) == ""
    # Python ignores SIGPIPE, and here the program inherits that.
    assert "Broken pipe" in kjt.fails(1, *line.split(), stdout=closed_pipe, restore_signals=False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing(kjt, model, number):
    before = set(Path().iterdir())
    command = ["embed", model, "-", "-o", "out.npy", "--lines", "lines.txt"]
    with kjt.start(*command, stdin=subprocess.PIPE, preexec_fn=obey_signals) as process:
        process.stdin.write(HEADER + MANY_ROWS)
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait() == -number
    assert set(Path().iterdir()) == before


def test_a_long_run_shows_progress_on_a_terminal_and_erases_it(kjt, model, terminal):
    screen, device = terminal
    with kjt.start("embed", model, "-", "-o", "/dev/null", stdin=subprocess.PIPE, stderr=device) as process:
        process.stdin.write(HEADER)
        for _ in range(200):
            process.stdin.write(MANY_ROWS)
            if shown := shown_on(screen):
                break
    assert process.returncode == 0
    assert b" rows/s" in shown
    assert (shown + shown_on(screen)).endswith(b"\r\x1b[K")


def test_binary_output_is_kept_off_a_terminal(kjt, spec, terminal):
    assert "terminal" in kjt.fails(2, "init", "spec.json", "-o", "-", stdout=terminal[1])
