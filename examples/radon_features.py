"""The Radon machine on data that is too wide for it, made narrow in two ways.

With d features it needs d + 3 subsets, each several times d long: millions of rows for the 500
columns here. Twenty-five features made from those columns need only a few thousand.

Run: python examples/radon_features.py
"""

import numpy as np
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection

from p2pdml import RadonMachine


def main() -> list[float]:
    # 500 noisy sensors that all watch the same five causes.
    random = np.random.default_rng(0)
    causes = random.normal(size=(8000, 5))
    x = causes @ random.normal(size=(5, 500)) + random.normal(size=(8000, 500))
    x, test_x, y, test_y = train_test_split(x, causes.sum(axis=1) > 0, random_state=0)

    accuracies = []
    for narrow in (
        GaussianRandomProjection(n_components=25, random_state=0),
        RBFSampler(n_components=25, gamma=1e-4, random_state=0),  # random Fourier features
    ):
        model = make_pipeline(narrow, StandardScaler(), RadonMachine(LogisticRegression()))
        accuracy = model.fit(x, y).score(test_x, test_y)
        print(f"{type(narrow).__name__}: {model[-1].n_subsets_} subsets, accuracy {accuracy:.3f}")
        accuracies.append(accuracy)
    return accuracies


if __name__ == "__main__":
    main()
