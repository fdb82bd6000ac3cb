"""A river model that serves predictions on a live stream while it learns from it.

    pip install river
    p2pdml launch --nodes 4 -- python examples/river_stream.py

The stream replays the UCI Phishing data, as river ships it.
"""

import asyncio
import itertools
from collections.abc import AsyncIterator

from river import datasets, linear_model, metrics, optim

import p2pdml


async def arrivals() -> AsyncIterator[tuple[dict[str, float], bool]]:
    """Stands for a socket or a queue. Each node sees other web pages, at its own rate."""
    for page in itertools.islice(datasets.Phishing(), p2pdml.rank(), None, p2pdml.size()):
        await asyncio.sleep(0.001 * (1 + p2pdml.rank() % 2))
        yield page


async def main() -> None:
    model, accuracy = linear_model.LogisticRegression(optim.SGD(0.3)), metrics.Accuracy()
    features = next(iter(datasets.Phishing()))[0].keys()
    async with p2pdml.join(model, steps=None, features=features) as peer:
        async for page, is_phishing in arrivals():
            accuracy.update(is_phishing, model.predict_one(page))
            model.learn_one(page, is_phishing)
            await peer.astep()
    if peer.rank == 0:
        print(f"online accuracy {accuracy.get():.3f}")


asyncio.run(main())
