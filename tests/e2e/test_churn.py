"""Many changes under load lose nothing and leak nothing."""

from concurrent.futures import ThreadPoolExecutor

from changing import SERVICE, call, camera, flows, free_udp_port, reload, runs
from harness import LONG, ball, motion, parse_records, select, source, wait_for

RELOADS, CALLS = (200, 500) if LONG else (20, 50)


def config(turn):
    """Each turn restarts a source of `main`, rebuilds `side`, and replaces the sink."""
    return (
        SERVICE
        + motion()
        + motion("side", width=48 + 16 * (turn % 2))
        + '[pipelines.sound]\nstages = [{ type = "signal_stats" }]'
        + camera("kept", pipeline="main")
        + source("flood", launch=ball(), pipeline="main")
        + camera(f"turn{turn % 4}", pipeline="main")
        + camera("rebuilt", pipeline="side")
        + f'[sinks.out{turn % 4 // 2}]\ntype = "jsonl"\npath = "out.jsonl"\nkeep = {turn % 2 + 1}\n'
        + "rotate_mb = 9999"
    )


def churn(penstock, service, reloads, calls):
    def add_and_remove():
        for turn in range(calls // 2):
            uri = f"udp://127.0.0.1:{free_udp_port()}"
            table = {"type": "samples", "uri": uri, "format": "u8", "rate_hz": 1000}
            path = f"/v1/sources/added{turn}"
            assert call(service, "PUT", path, table | {"pipeline": "sound"})[0] == 201
            service.metrics()
            assert call(service, "DELETE", path)[0] == 200

    with ThreadPoolExecutor() as pool:
        other = pool.submit(add_and_remove)
        for turn in range(1, reloads + 1):
            reload(penstock, service, config(turn))
            flows(service, "rebuilt")
        other.result()
    flows(service, "turn0")


def test_reloads_and_calls_lose_nothing_and_leak_nothing(penstock, device):
    service = penstock.start(config(0), device=device)
    churn(penstock, service, 8, 10)
    before = service.holdings()
    churn(penstock, service, RELOADS, CALLS)
    # GLib keeps up to two idle threads, and the allocators what they may need again.
    slack = {"threads": 2, "descriptors": 0, "series": 0, "arena_mb": 4, "resident_mb": 24}
    print("before", before, "after", service.holdings())
    wait_for(
        lambda: all(now <= before[key] + slack[key] for key, now in service.holdings().items())
    )

    metrics = service.metrics()
    assert metrics("reloads_total", result="ok") >= RELOADS
    assert metrics("reloads_total", result="failed") == 0
    service.stop().ok()
    records = parse_records((penstock.folder / "out.jsonl").read_text())
    for name in ("kept", "flood", "rebuilt"):
        assert runs(records, name) == 1
        count = len(select(records, source=name, stage="motion"))
        print(name, count, "frames")
        assert count >= metrics("items_received_total", source=name)
