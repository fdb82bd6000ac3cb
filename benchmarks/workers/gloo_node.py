"""One torch.distributed rank on gloo, which has no TLS and survives no fault."""

import sys

import torch
from laps import CASE, Laps, is_mean
from torch import distributed

rank, nodes = int(sys.argv[1]), CASE["nodes"]
store = distributed.FileStore(f"{CASE['folder']}/rendezvous", nodes)
distributed.init_process_group("gloo", store=store, rank=rank, world_size=nodes)
weights, laps = torch.zeros(CASE["parameters"]), Laps(f"rank-{rank}")
# Gathering at one rank takes fewer hops, which is gloo's faster way for a small model.
gathered = torch.empty(nodes, len(weights)) if len(weights) < 10_000 else None

for done in range(1, CASE["rounds"] + 1):
    weights += rank + 1
    if gathered is None:
        distributed.all_reduce(weights)
        weights /= nodes
    else:
        distributed.gather(weights, list(gathered) if rank == 0 else None, dst=0)
        if rank == 0:
            torch.mean(gathered, dim=0, out=weights)
        distributed.broadcast(weights, src=0)
    laps.lap(is_mean(weights[:: max(1, len(weights) // 7)].tolist(), done))
distributed.barrier()
# Left to the interpreter's exit, gloo's threads sometimes abort the process.
distributed.destroy_process_group()
laps.report()
