"""A node that syncs at every step, cuts its links now and then, and records what it holds."""

import asyncio
import gc
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import p2pdml

SYNCS = 5000


def main(stop):
    model, rank, process, samples = {"w": np.zeros(4000)}, p2pdml.rank(), psutil.Process(), []
    with p2pdml.join(model, steps=None) as peer:
        station = peer._station
        while not stop.exists():
            model["w"] += rank + 1
            peer.step()
            if rank == 1 and peer.steps % 20 == 0:
                station._post(partial(station.duties._transport.hang_up, [0]))
            if rank == 0 and peer.steps % 125 == 0:
                gc.collect()
                sample = {
                    "memory": process.memory_info().rss,
                    "objects": len(gc.get_objects()),
                    "tasks": len(asyncio.all_tasks(station._loop)),
                    "threads": process.num_threads(),
                    "descriptors": process.num_fds(),
                }
                samples.append(sample)
            if rank == 0 and peer.steps >= SYNCS:
                Path("samples.json").write_text(json.dumps(samples))
                stop.touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
