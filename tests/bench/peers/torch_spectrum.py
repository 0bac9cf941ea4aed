"""The work of `penstock-bench spectrum`, as one would write it in PyTorch.

Blocks go from pinned memory to 16 band levels, the five largest bins and five statistics, which
come back to pinned memory. It is spared what Penstock also does: its batches are ready-made, its
peaks are not interpolated, and it makes no records. It runs with no overlap, and then with an
overlap of a half, at which each row of a batch keeps half a block on the GPU for its next.
"""

import math
import statistics
import time

import torch

BLOCK = 4096
BANDS = 16
PEAKS = 5
BLOCKS = 16384
STREAMS = 4
REPEATS = 5


def power_of(blocks: torch.Tensor, window: torch.Tensor, tails: torch.Tensor) -> torch.Tensor:
    """Two rows for each block: the segment that starts in `tails`, and the block itself."""
    segments = torch.cat([tails, blocks], 1).unfold(1, BLOCK, BLOCK // 2)
    tails.copy_(blocks[:, BLOCK // 2 :])
    centred = segments - segments.mean(2, keepdim=True)
    return torch.fft.rfft(centred * window).abs().square().flatten(0, 1)


def analyse(
    blocks: torch.Tensor, window: torch.Tensor, tails: torch.Tensor | None = None
) -> torch.Tensor:
    mean = blocks.mean(1, keepdim=True)
    centred = blocks - mean
    squares = centred.square()
    variance = squares.mean(1, keepdim=True)
    rms = variance.sqrt()
    peak = centred.abs().amax(1, keepdim=True)
    kurtosis = squares.square().mean(1, keepdim=True) / variance.square()
    if tails is None:
        power = torch.fft.rfft(centred * window).abs().square()
    else:
        power = power_of(blocks, window, tails)
    # Hann's mean square is 3/8.
    bands = (power[:, :-1].reshape(len(power), BANDS, -1).sum(2) * (16 / 3 / BLOCK**2)).sqrt()
    largest = power.topk(PEAKS).indices
    spectra = [each.reshape(len(blocks), -1) for each in (bands, largest)]
    return torch.cat([mean, rms, peak, peak / rms, kurtosis, *spectra], 1)


def items_per_s(inputs: torch.Tensor, batch: int, as_graph: bool, overlaps: bool) -> float:
    window = torch.hann_window(BLOCK, device="cuda")
    streams = [torch.cuda.Stream() for _ in range(STREAMS)]
    staged = [torch.ones(batch, BLOCK, device="cuda") for _ in streams]
    tails = [torch.zeros(batch, BLOCK // 2, device="cuda") if overlaps else None for _ in streams]
    results = [analyse(staged[lane], window, tails[lane]) for lane in range(STREAMS)]
    outputs = [result.cpu().pin_memory() for result in results]
    graphs = [torch.cuda.CUDAGraph() for _ in streams] if as_graph else []
    for lane, graph in enumerate(graphs):
        with torch.cuda.graph(graph):
            results[lane] = analyse(staged[lane], window, tails[lane])

    def run(seconds: float) -> float:
        start = time.perf_counter()
        jobs = 0
        while jobs < STREAMS or time.perf_counter() - start < seconds:
            lane = jobs % STREAMS
            first = jobs * batch % BLOCKS
            streams[lane].synchronize()
            with torch.cuda.stream(streams[lane]):
                staged[lane].copy_(inputs[first : first + batch], non_blocking=True)
                if as_graph:
                    graphs[lane].replay()
                else:
                    results[lane] = analyse(staged[lane], window, tails[lane])
                outputs[lane].copy_(results[lane], non_blocking=True)
            jobs += 1
        torch.cuda.synchronize()
        return jobs * batch / (time.perf_counter() - start)

    run(0.05)
    rate = statistics.median(run(0.1) for _ in range(REPEATS))
    for level in (outputs[0][0, 1], outputs[0][0, 5 : 5 + BANDS].norm()):
        if not math.isclose(float(level), math.sqrt(0.5), rel_tol=0.01):
            raise SystemExit(f"PyTorch's output is wrong: an RMS of {level}")
    return rate


def main() -> None:
    tone = torch.sin(torch.arange(BLOCK) * 0.3)
    inputs = (tone + 0.01 * torch.randn(BLOCKS, BLOCK)).pin_memory()
    for overlap in (0, 0.5):
        print(f"spectrum at overlap {overlap} in PyTorch {torch.__version__}, items/s")
        for batch in (1, 256, 1024):
            eager, graphs = (
                items_per_s(inputs, batch, as_graph, overlap > 0) for as_graph in (False, True)
            )
            print(f"  batches of {batch:<5} eager {eager:>9.0f}   in CUDA graphs {graphs:>9.0f}")


if __name__ == "__main__":
    main()
