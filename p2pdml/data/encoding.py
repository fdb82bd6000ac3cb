"""From stored rows to what a learner sees. Training, testing and prediction all pass here."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from p2pdml.data.batching import LARGE_BLOCK
from p2pdml.data.cells import LARGEST, class_key, name_key
from p2pdml.data.rows import Rows, targets
from p2pdml.data.schema import Features, Schema, Targets


class Encoder:
    def __init__(
        self,
        schema: Schema,
        columns: Mapping[str, Sequence[str]],
        labels: Mapping[float, str] | None = None,
    ) -> None:
        """`columns` gives each stored column's categories by code; `labels`, each class's text."""
        self._schema = schema
        stored = {
            name_key(name): (at, texts) for at, (name, texts) in enumerate(columns.items(), 1)
        }
        numbers, sources, places, self._categories = [], [], [], []
        place = 0
        for each in schema.inputs:
            source, texts = (int(each.name), ()) if schema.sparse else stored[name_key(each.name)]
            if each.categories:
                known = {text: place + index for index, text in enumerate(each.categories)}
                # The last entry is for missing and unknown categories, which set no feature.
                self._categories.append(
                    (source, np.array([*(known.get(t, -1) for t in texts), -1]))
                )
            else:
                numbers.append((each.shift, each.factor, each.fill))
                sources.append(source)
                places.append(place)
            place += len(each.categories) or 1
        self._sources, self._places = np.array(sources, int), np.array(places, int)
        self._shift, self._factor, self._fill = np.array(numbers, float).reshape(-1, 3).T.copy()
        if schema.sparse and sources:
            factors = np.ones(schema.features)
            factors[sources] = self._factor
            self._factor = factors
        numbered = {class_key(label): index for index, label in enumerate(schema.classes)}
        pairs = sorted((labels or {}).items()) if schema.classes else []
        self._values = np.array([value for value, _ in pairs])
        # Only a test file can hold a class that the model lacks; -1 is never predicted.
        self._classes = np.array([numbered.get(class_key(text), -1) for _, text in pairs], np.int64)

    def targets(self, rows: Rows) -> Targets:
        if not self._schema.classes:
            return targets(rows).copy()
        return self._classes[np.searchsorted(self._values, targets(rows))]

    def features(self, rows: Rows) -> Features:
        if self._schema.sparse:
            return self._sparse_features(rows)
        numbers = rows.take(self._sources, axis=1)
        np.copyto(numbers, self._fill, where=np.isnan(numbers))
        numbers -= self._shift
        numbers *= self._factor
        limit = self._schema.clip or LARGEST
        numbers.clip(-limit, limit, out=numbers)
        if not self._categories:
            return numbers.astype(np.float32)
        x = np.zeros((len(rows), self._schema.features), np.float32)
        x[:, self._places] = numbers
        for source, places in self._categories:
            chosen = places[np.fmin(rows[:, source], len(places) - 1).astype(np.intp)]
            known = np.flatnonzero(chosen >= 0)
            x[known, chosen[known]] = 1
        return x

    def _sparse_features(self, rows: Rows) -> Features:
        x = rows[:, 1 : self._schema.features + 1]
        if len(self._factor):
            x.data *= self._factor[x.indices]
        return x.astype(np.float32)

    def pieces(self, rows: Rows) -> Iterator[Rows]:
        """Cut up rows that their categories would make too large."""
        count = rows.shape[0]
        length = LARGE_BLOCK if self._schema.sparse else LARGE_BLOCK // self._schema.features
        return (rows[at : at + length] for at in range(0, count, length))
