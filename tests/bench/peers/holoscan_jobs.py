"""Usage: holoscan_jobs.py [chain] [spectrum]

The chain of `penstock-bench small_jobs` and the work of `spectrum`, as Holoscan applications. Its
wheel has no C++ headers, so the operators are in Python, and do as little there as they can: each
replays a CUDA graph that holds its copies and kernels, and hands on a reference to the job's
buffers. They are spared what Penstock also does: their batches are ready-made, and lie at fixed
addresses, and they make no records.
"""

import collections
import gc
import itertools
import math
import statistics
import sys
import time

import holoscan
import torch
from torch_spectrum import BLOCK, analyse

LANES = 16
REPEATS = 5
CHAIN = (5, 5, 4)


class Lane:
    """A stream, pinned memory at both ends, and a graph for each operator."""

    def __init__(self, inputs, stages, column, answer):
        self.stream = torch.cuda.Stream()
        self._inputs = inputs.pin_memory()
        self._values = [inputs.cuda()]
        warm = self._values[0]
        for stage in stages:
            warm = stage(warm)
        self._outputs = warm.cpu().pin_memory()
        self._checked, self._answer = self._outputs.numpy()[-1, column : column + 1], answer
        self._checked[0] = 0
        self.graphs = [torch.cuda.CUDAGraph() for _ in stages]
        for index, (graph, stage) in enumerate(zip(self.graphs, stages, strict=True)):
            with torch.cuda.graph(graph):
                if index == 0:
                    self._values[0].copy_(self._inputs, non_blocking=True)
                self._values.append(stage(self._values[-1]))
                if index == len(stages) - 1:
                    self._outputs.copy_(self._values[-1], non_blocking=True)

    def launch(self, stage):
        torch.cuda.set_stream(self.stream)
        self.graphs[stage].replay()

    def finish(self):
        self.stream.synchronize()
        if not math.isclose(self._checked[0], self._answer, rel_tol=0.01):
            raise ValueError(f"the output is {self._checked[0]}, not {self._answer}")
        self._checked[0] = 0


def jobs_per_s(lanes, stages):
    """The source launches the first stage, and the sink waits only when half the lanes are busy."""
    free, busy = collections.deque(lanes), collections.deque()
    done = 0

    class Source(holoscan.Operator):
        jobs = holoscan.Output("jobs", holoscan.pyobject)

        def setup(self, spec):
            spec.output(self.jobs)

        def contract(self):
            return holoscan.Contract().trigger(holoscan.OnClock(period=holoscan.time.us(1)))

        def compute(self, _):
            if free:
                lane = free.popleft()
                lane.launch(0)
                self.jobs.emit(lane)

    class Stage(holoscan.Operator):
        index = holoscan.Param(0)
        given = holoscan.Input("given", holoscan.pyobject)
        jobs = holoscan.Output("jobs", holoscan.pyobject)

        def setup(self, spec):
            spec.input(self.given)
            spec.output(self.jobs)

        def start(self):
            self._index = self.index

        def compute(self, _):
            lane = self.given.receive_data()
            lane.launch(self._index)
            self.jobs.emit(lane)

    class Sink(holoscan.Operator):
        given = holoscan.Input("given", holoscan.pyobject)

        def setup(self, spec):
            spec.input(self.given)

        def compute(self, _):
            nonlocal done
            busy.append(self.given.receive_data())
            if len(busy) > LANES // 2:
                busy[0].finish()
                free.append(busy.popleft())
                done += 1

    graph = holoscan.Graph("peer", default_clock=holoscan.RealtimeClock)
    operators = [
        graph.op(Source, "source"),
        *(graph.op(Stage, f"stage{index}", index=index) for index in range(1, stages)),
        graph.op(Sink, "sink"),
    ]
    for earlier, later in itertools.pairwise(operators):
        blocking = holoscan.QueuePolicy.BLOCKING
        graph.add_flow(earlier.jobs, later.given, queue_policy=blocking, queue_depth=LANES)
    # Threads would only take turns at the interpreter's lock.
    graph.partition("all").include_all()

    def watch(seconds):
        before, start = done, time.perf_counter()
        time.sleep(seconds)
        return (done - before) / (time.perf_counter() - start)

    with holoscan.run_async(holoscan.compile(graph)) as session:
        watch(0.2)
        rate = statistics.median(watch(0.1) for _ in range(REPEATS))
        if not (session.is_running and rate):
            raise SystemExit(f"Holoscan has stopped: {session.summary()}")
    return rate


def items_per_s(item, batch, stages, column, answer):
    gc.collect()  # Or the lanes before might be freed during a capture, which would spoil it.
    lanes = [Lane(item.repeat(batch, 1), stages, column, answer) for _ in range(LANES)]
    torch.cuda.synchronize()
    rate = batch * jobs_per_s(lanes, len(stages))
    torch.cuda.synchronize()
    return rate


def affine(kernels):
    quarter = torch.tensor(0.25)

    def stage(values):
        for _ in range(kernels):
            values = torch.add(quarter, values, alpha=0.875)
        return values

    return stage


def chain():
    item = torch.rand(BLOCK)
    answer = float(affine(sum(CHAIN))(item)[-1])
    for batch in (1, 256):
        apart, joined = (
            items_per_s(item, batch, [affine(each) for each in kernels], BLOCK - 1, answer)
            for kernels in (CHAIN, [sum(CHAIN)])
        )
        print(f"  batches of {batch:<5} in three operators {apart:>9.0f}   in one {joined:>9.0f}")


def spectrum():
    item = torch.sin(torch.arange(BLOCK) * 0.3) + 0.01 * torch.randn(BLOCK)
    window = torch.hann_window(BLOCK, device="cuda")
    for batch in (1, 256, 1024):
        rate = items_per_s(item, batch, [lambda blocks: analyse(blocks, window)], 1, math.sqrt(0.5))
        print(f"  batches of {batch:<5} {rate:>9.0f}")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(f"{name} in Holoscan {holoscan.__version__}, items/s")
        {"chain": chain, "spectrum": spectrum}[name]()
