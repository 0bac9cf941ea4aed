"""What a service holds on the GPU, by the driver's count, which has the decoders' memory too."""

import os
import subprocess

from harness import PATIENCE_S


def query(what):
    command = ["nvidia-smi", f"--query-{what}", "--format=csv,noheader,nounits"]
    lines = subprocess.check_output(command, text=True, timeout=PATIENCE_S).splitlines()
    return [[field.strip() for field in line.split(",")] for line in lines]


def gpu_holdings(service):
    """To add to `Service.holdings`. In some containers the driver has no figure for a process. The
    whole GPU's then stands in, if PENSTOCK_GPU_ALONE says that nothing else runs on it."""
    for pid, *used_mb in query("compute-apps=pid,used_memory"):
        if pid == str(service.process.pid) and used_mb[0].isdigit():
            return {"gpu_mb": int(used_mb[0])}
    if os.environ.get("PENSTOCK_GPU_ALONE"):
        return {"whole_gpu_mb": sum(int(used_mb) for [used_mb] in query("gpu=memory.used"))}
    print("GPU memory is NOT CHECKED: the driver has no figure for the process; run this alone")
    return {}
