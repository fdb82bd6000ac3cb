"""One p2pdml node that only averages."""

import numpy as np
from laps import CASE, Laps, is_mean

import p2pdml

weights = np.full(CASE["parameters"], 0, np.float32)
rank, drifts = p2pdml.rank(), CASE.get("drifts")
laps, probes = Laps(f"node-{rank}"), max(1, len(weights) // 7)
if drifts:
    every_drift = np.load(drifts, mmap_mode="r")
    own, mean = np.array(every_drift[rank]), every_drift.mean(axis=0)

with p2pdml.join({"weights": weights}, steps=None) as peer:
    for done in range(1, CASE["rounds"] + 1):
        weights += own if drifts else rank + 1
        peer.average()
        laps.lap(drifts or is_mean(weights[::probes].tolist(), done))

if drifts:
    # Rounding errors are owed, not lost, so the run still ends on the exact mean.
    assert np.allclose(weights, CASE["rounds"] * mean, atol=1e-5)
laps.report()
