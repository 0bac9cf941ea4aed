"""The work of `penstock-bench preprocess`, as one would write it with CV-CUDA.

Batches of 1080p NV12 frames on the GPU go through a colour conversion, and then through the fused
operator that resizes, scales and makes planes of floats. It is spared what Penstock also does: its
batches are ready-made and adjacent in memory, and it writes only the 640×360 of the tensor that
are no padding. CV-CUDA has no conversion for BT.709 of limited range, so the two nearest are timed.
"""

import statistics
import time

import cvcuda
import torch

WIDTH, HEIGHT = 1920, 1080
CONTENT = (640, 360)
FRAMES = 256
STREAMS = 2
REPEATS = 5
BLOCK_YUV = (200, 110, 150)
NV12 = cvcuda.ColorConversion.YUV2RGB_NV12


def by_bt601(rgb, nv12, stream):
    cvcuda.cvtcolor_into(rgb, nv12, NV12, stream=stream)


def by_bt709_full(rgb, nv12, stream):
    cvcuda.advcvtcolor_into(rgb, nv12, NV12, cvcuda.ColorSpec.BT709, stream=stream)


# With the block's colour by that standard.
CONVERSIONS = {
    "cvtcolor": (by_bt601, (249, 203, 178)),
    "advcvtcolor": (by_bt709_full, (235, 193, 167)),
}


def make_frames():
    """Noise, with a block of one colour at the centre."""
    frames = torch.randint(
        50, 130, (FRAMES, HEIGHT * 3 // 2, WIDTH, 1), dtype=torch.uint8, device="cuda"
    )
    luma, chroma = frames[:, :HEIGHT], frames[:, HEIGHT:]
    luma[:, 460:620, 880:1040] = BLOCK_YUV[0]
    chroma[:, 230:310, 880:1040:2] = BLOCK_YUV[1]
    chroma[:, 230:310, 881:1040:2] = BLOCK_YUV[2]
    return frames


def items_per_s(frames, batch, convert, colour):
    streams = [cvcuda.Stream() for _ in range(STREAMS)]
    rgbs = torch.zeros(STREAMS, batch, HEIGHT, WIDTH, 3, dtype=torch.uint8, device="cuda")
    outputs = torch.zeros(STREAMS, batch, 3, CONTENT[1], CONTENT[0], device="cuda")
    torch.cuda.synchronize()
    batches = [cvcuda.as_tensor(each, "NHWC") for each in frames.split(batch)]
    lanes = [
        (stream, cvcuda.as_tensor(rgb, "NHWC"), cvcuda.as_tensor(output, "NCHW"))
        for stream, rgb, output in zip(streams, rgbs, outputs, strict=True)
    ]

    def run(seconds):
        start = time.perf_counter()
        items = 0
        while not items or time.perf_counter() - start < seconds:
            for job, nv12 in enumerate(batches * 4):
                stream, rgb, output = lanes[job % STREAMS]
                convert(rgb, nv12, stream)
                cvcuda.resize_crop_convert_reformat_into(
                    output, rgb, CONTENT, cvcuda.Interp.LINEAR, (0, 0), scale=1 / 255, stream=stream
                )
                items += batch
            for stream in streams:
                stream.sync()
        return items / (time.perf_counter() - start)

    run(0.05)
    rate = statistics.median(run(0.1) for _ in range(REPEATS))
    found = 255 * outputs[..., CONTENT[1] // 2, CONTENT[0] // 2].cpu().reshape(-1, 3)
    # Wide enough for either set of BT.709's coefficients, those of YUV or of YCbCr.
    if (found - torch.tensor(colour)).abs().max() > 12:
        raise SystemExit(f"CV-CUDA's output is wrong: {found[0]} to {found[-1]}, not {colour}")
    return rate


def main():
    frames = make_frames()
    print(f"preprocess in CV-CUDA {cvcuda.__version__}, items/s")
    for name, (convert, colour) in CONVERSIONS.items():
        for batch in (1, 4, 32, 128):
            rate = items_per_s(frames, batch, convert, colour)
            print(f"  {name:<12} batches of {batch:<4} {rate:>9.0f}", flush=True)


if __name__ == "__main__":
    main()
