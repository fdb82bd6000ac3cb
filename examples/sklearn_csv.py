"""A scikit-learn classifier on a CSV of numbers whose last column is the class.

pip install pandas
p2pdml launch --nodes 4 -- python examples/sklearn_csv.py FILE.csv
"""

import sys

import pandas as pd
from sklearn.linear_model import SGDClassifier

import p2pdml

table = pd.read_csv(sys.argv[1]).sample(frac=1, random_state=0)
test, train = table[: len(table) // 5], table[len(table) // 5 :]
mine = train[p2pdml.rank() :: p2pdml.size()]  # On separate hosts, each would read its own file.
x, y = mine.iloc[:, :-1], mine.iloc[:, -1]
starts = range(0, len(mine), 32)

model = SGDClassifier(loss="log_loss", learning_rate="constant", eta0=0.02)
with p2pdml.join(model, steps=len(starts), classes=y.unique(), features=x.columns) as peer:
    scale = peer.standardizer(x)  # The same means and deviations on every node.
    x = scale(x)
    for start in starts:
        model.partial_fit(x[start : start + 32], y[start : start + 32])
        peer.step(examples=len(y[start : start + 32]))

if peer.rank == 0:
    print(f"test accuracy {model.score(scale(test.iloc[:, :-1]), test.iloc[:, -1]):.3f}")
