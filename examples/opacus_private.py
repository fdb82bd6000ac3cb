"""Differentially private training with Opacus, on scikit-learn's copy of the UCI digits.

    pip install torch opacus
    p2pdml launch --nodes 2 -- python examples/opacus_private.py

Each step is private before p2pdml sees it, so what a node sends, and when, is only post-processing.
Keep it so: scale by public constants, not `peer.standardizer`, and pass `peer.step` no loss.
"""

import torch
from opacus import PrivacyEngine
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import p2pdml

EPOCHS, EPSILON, DELTA = 10, 4.0, 1e-5


def main() -> None:
    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    pixels = pixels.float() / 8 - 0.6
    mine = slice(p2pdml.rank(), 1500, p2pdml.size())

    torch.seed()  # The noise must not come from a seed that others could know.
    model, engine = nn.Linear(64, 10), PrivacyEngine(accountant="rdp")
    private_model, optimizer, batches = engine.make_private_with_epsilon(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=1.0),
        data_loader=DataLoader(TensorDataset(pixels[mine], labels[mine]), batch_size=75),
        epochs=EPOCHS,
        target_epsilon=EPSILON,
        target_delta=DELTA,
        max_grad_norm=1.0,
    )

    with p2pdml.join(model, steps=EPOCHS * len(batches)) as peer:
        for _ in range(EPOCHS):
            for x, y in batches:
                optimizer.zero_grad()
                nn.functional.cross_entropy(private_model(x), y).backward()
                optimizer.step()
                peer.step()

    if peer.rank == 0:
        right = model(pixels[1500:]).argmax(1) == labels[1500:]
        print(f"epsilon {engine.get_epsilon(DELTA):.2f}, test accuracy {right.float().mean():.3f}")


if __name__ == "__main__":  # DataLoader workers import this file again.
    main()
