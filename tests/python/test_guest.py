"""The package in a process that exits, forks, gets signals or runs out of threads."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import kjt
import pytest

PRELUDE = """
import os, resource, signal, sys, threading, time
signal.alarm(100)  # ends a hang
SPEC = {"features": [{"name": "u"}], "header": True}

def make(rows=1000, samples=20_000):
    import kjt, numpy as np
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(rows, 16, "u")])
    return ebc, kjt.KeyedJaggedTensor(["u"], np.arange(4 * samples) % rows, lengths=np.full(samples, 4))

def in_child(action):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        action()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

def raises(kind, action, fragment=""):
    try:
        action()
    except kind as error:
        assert fragment in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")

def start(action):
    thread = threading.Thread(target=action, daemon=True)
    thread.start()
    return thread
"""


@pytest.fixture
def run(tmp_path):
    """Runs a script in an interpreter of its own, which must end well."""

    def run_script(script, **environment):
        environment |= {"PYTHONPATH": str(Path(kjt.__file__).parents[1]), "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
        subprocess.run(command, cwd=tmp_path, env=os.environ | environment, check=True)

    return run_script


def test_python_exits_while_daemon_threads_work(run):
    script = """
        import kjt
        ebc, batch = make(samples=200_000)
        trained = make()[0]
        optimizer, gradient, encoder = kjt.Optimizer(trained), ebc(batch), kjt.Encoder(SPEC)
        batch = batch.dedup()
        jobs = [
            lambda: ebc(batch),
            lambda: ebc(batch),
            lambda: optimizer.update(batch, gradient),
            lambda: list(kjt.Reader(SPEC, b"u\\n" + b"1\\n" * 500_000)),
            lambda: encoder([{"u": 1}] * 100),
        ]
        under_way = threading.Barrier(len(jobs) + 1)
        def repeat(job):
            job()
            under_way.wait()
            while True:
                job()
        for job in jobs:
            start(lambda job=job: repeat(job))
        under_way.wait()
        time.sleep(0.05)
    """
    run(script, MALLOC_MMAP_THRESHOLD_="4096")  # so that freed memory is gone


def test_a_child_can_use_an_encoder_but_nothing_that_a_thread_left_half_done(run):
    run("""
        import kjt
        encoder, reader = kjt.Encoder(SPEC), kjt.Reader(SPEC, b"u\\n1\\n")
        busy, idle = kjt.Optimizer(make()[0]), kjt.Optimizer(make()[0])
        inside = threading.Event()
        def stay_inside():
            with encoder._lock, reader._lock, busy._lock:
                inside.set()
                time.sleep(100)
        start(stay_inside)
        inside.wait()
        def child():
            assert encoder([{"u": 7}])[0].values().tolist() == [7]
            idle.step()
            raises(RuntimeError, busy.step, "using this Optimizer when the process forked")
            raises(RuntimeError, reader.__next__, "using this Reader when the process forked")
            reader.close()
        in_child(child)
    """)


def test_a_child_uses_a_vocabulary_unless_it_was_being_changed(run):
    run("""
        import kjt
        config = kjt.EmbeddingConfig(0, 2, "u", vocabulary=kjt.Vocabulary())
        read, changed = kjt.EmbeddingCollection([config]), kjt.EmbeddingCollection([config])
        batch, inside = kjt.KeyedJaggedTensor(["u"], [7], lengths=[1]), threading.Event()
        class Slow:  # is read while the vocabulary is held
            def __array__(self, *args, **kwargs):
                inside.set()
                time.sleep(100)
        for action in (
            lambda: setattr(read.embeddings["u"], "weight", Slow()),
            lambda: changed.load_state_dict(dict.fromkeys(changed.state_dict(), Slow())),
        ):
            inside.clear()
            start(action)
            inside.wait()
        def child():
            read.admit(batch)
            assert read.vocabulary("u").ids().tolist() == [7]
            raises(RuntimeError, lambda: changed(batch), "using this vocabulary when the process forked")
        in_child(child)
    """)


def test_a_child_imports_the_package_after_its_parent_used_openmp(run):
    run("""
        import ctypes
        openmp = ctypes.CDLL("libgomp.so.1")
        openmp.GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
        def child():
            import kjt
            kjt.set_num_threads(2)
            ebc, batch = make()
            ebc(batch)
        in_child(child)
    """)


def test_a_parent_and_its_child_both_get_every_row(run):
    run("""
        import kjt
        with open("rows", "w") as file:
            file.write("u\\n" + "".join(f"{i}\\n" for i in range(200_000)))
        reader = kjt.Reader(SPEC, "rows")
        def read_all():
            assert [i for rows in reader for i in rows.features.values().tolist()] == list(range(200_000))
        in_child(read_all)
        read_all()
    """)


def test_ctrl_c_ends_any_wait_for_a_pipe(run):
    run("""
        import kjt
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt(action, thread=threading.main_thread):
            start(lambda: (time.sleep(0.1), signal.pthread_kill(thread().ident, signal.SIGINT)))
            raises(KeyboardInterrupt, action)
        ebc = make(rows=20_000)[0]
        os.mkfifo("pipe")
        waits = [lambda: kjt.Reader(SPEC, "pipe"), lambda: kjt.propose_spec("pipe")]
        waits.append(lambda: kjt.save(ebc, "pipe"))
        for wait in [*waits, lambda: kjt.Reader("pipe", b"")]:
            interrupt(wait)
        pipe = os.open("pipe", os.O_RDWR)
        for wait in waits:
            interrupt(wait)
        os.close(pipe)

        pipe = os.open("pipe", os.O_RDWR)
        writer = start(lambda: os.write(pipe, b"u\\n" + b"1\\n" * 300_000))
        reader = kjt.Reader(SPEC, "pipe", 1000)
        interrupt(lambda: list(reader), threading.current_thread)  # the reading thread gets no signal
        raises(OSError, lambda: list(reader), "interrupted, and cannot go on")
    """)


def test_a_handler_that_returns_runs_during_the_wait_and_fails_nothing(run):
    run("""
        import kjt
        os.mkfifo("pipe")
        handled = threading.Event()
        signal.signal(signal.SIGUSR1, lambda *_: handled.set())
        def write_late():
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            handled.wait()
            with open("pipe", "w") as pipe:
                pipe.write("u\\n5\\n")
        start(write_late)
        assert next(kjt.Reader(SPEC, "pipe")).features.values().tolist() == [5]
    """)


def test_a_reader_does_not_go_on_past_a_batch_that_ctrl_c_took(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    reader = kjt.Reader({"features": [{"name": "u"}]}, b"u\n1\n2\n", 1)
    with monkeypatch.context() as patch:
        patch.setattr(kjt.KeyedJaggedTensor, "_of", interrupted)
        with pytest.raises(KeyboardInterrupt):
            next(reader)
    with pytest.raises(OSError, match="cannot go on"):
        next(reader)


@pytest.mark.parametrize("room", [0, 4])
def test_a_lookup_makes_do_with_the_threads_that_can_start(run, room):
    script = f"""
        import kjt
        kjt.set_num_threads(1)
        ebc, batch = make()
        alone = ebc(batch)
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + int({room}.9 * 2**30), resource.RLIM_INFINITY))
        before = len(os.listdir("/proc/self/task"))
        kjt.set_num_threads(16)
        assert ebc(batch) == alone and ebc(batch) == alone
        assert len(os.listdir("/proc/self/task")) - before <= {room // 2}
    """
    run(script, OMP_STACKSIZE="1G")


def test_saving_through_a_link_to_an_open_file_adds_to_it(ebc, tmp_path):
    kjt.save(ebc, tmp_path / "model")
    with (tmp_path / "log").open("ab", buffering=0) as log:
        log.write(b"earlier\n")
        (tmp_path / "link").symlink_to(f"/proc/self/fd/{log.fileno()}")
        kjt.save(ebc, tmp_path / "link")
    assert (tmp_path / "log").read_bytes() == b"earlier\n" + (tmp_path / "model").read_bytes()


def test_the_binding_names_no_field_that_free_threaded_python_lacks():
    sources = list(Path(__file__).parents[2].glob("src/python/native/*.[ch]"))
    assert sources
    assert [source.name for source in sources if "ob_refcnt" in source.read_text()] == []
