"""As many processes as cores, each with the default threads, against the same with one thread each."""

import multiprocessing
import time
from dataclasses import replace

import kjt
import numpy as np
from lookups import onehot_batches, output_for, pooled_collection, small_dlrm_rows
from native import Native
from timing import Contender, Role, race


def serve(connection, batch_size):
    rows = small_dlrm_rows()
    ebc, batches = pooled_collection(rows, 16), onehot_batches(rows, batch_size)
    job = {"collection": ebc, "batches": batches, "outs": [output_for(ebc, batches[0])]}
    steps = {threads: Native("pool", None, threads=threads, **job) for threads in {1, kjt.get_num_threads()}}
    while order := connection.recv():
        threads, first, count = order
        connection.send(steps[threads].time(first, count))


class Crowd(Contender):
    def __init__(self, name, role, connections, threads):
        super().__init__(name, role)
        self.connections, self.threads = connections, threads

    def time(self, first, count):
        """A step lasts as long as in the slowest process."""
        for connection in self.connections:
            connection.send((self.threads, first, count))
        times = max((connection.recv() for connection in self.connections), key=np.sum)
        time.sleep(0.02)  # for idle threads to stop spinning
        return times

    def output(self):
        return None


def crowded(settings):
    threads, spawner = kjt.get_num_threads(), multiprocessing.get_context("spawn")
    for batch_size in (256,) if settings.quick else (256, 4096):
        pipes = [spawner.Pipe() for _ in range(threads)]
        processes = [spawner.Process(target=serve, args=(end, batch_size), daemon=True) for _, end in pipes]
        for process in processes:
            process.start()
        ends = [end for end, _ in pipes]
        contenders = [Crowd("kjt", Role.C, ends, threads), Crowd("one thread each", Role.PEER, ends, 1)]
        result = race(f"crowded, batch {batch_size}", contenders, replace(settings, turn=3 * settings.turn))
        for end, process in zip(ends, processes, strict=True):
            end.send(None)
            process.join()
        yield result
