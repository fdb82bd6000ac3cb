"""Times `peer.step()` on one of two nodes, under a threshold that nothing reaches."""

import json
import statistics
import sys
import time
import timeit
from pathlib import Path

import numpy as np
import torch
from river import linear_model
from sklearn.linear_model import SGDClassifier

import p2pdml

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
from torch_mnist import make_cnn

SMALL = {
    "dict of arrays": ({"w": np.zeros(50, np.float32)}, {}),
    "PyTorch": (torch.nn.Linear(49, 1), {}),
    "scikit-learn": (SGDClassifier(), {"classes": [0, 1], "features": range(49)}),
    "river": (linear_model.LogisticRegression(), {"features": range(49)}),
}
seconds = {}
for name, (model, labels) in SMALL.items():
    with p2pdml.join(model, steps=None, **labels) as peer:
        if peer.rank == 0:
            seconds[name] = (
                statistics.median(timeit.repeat(peer.step, number=2000, repeat=15)) / 2000
            )

cnn, images, labels = make_cnn(), torch.rand(64, 1, 28, 28), torch.randint(10, (64,))
optimizer, laps = torch.optim.SGD(cnn.parameters(), 1e-3), []
with p2pdml.join(cnn, steps=None) as peer:
    for _ in range(30 if peer.rank == 0 else 0):
        began_s = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(cnn(images), labels).backward()
        optimizer.step()
        trained_s = time.perf_counter()
        peer.step()
        laps.append((trained_s - began_s, time.perf_counter() - trained_s))

if peer.rank == 0:
    seconds["CNN training"], seconds["CNN"] = np.median(laps, axis=0)
    Path(sys.argv[1]).write_text(json.dumps(seconds))
