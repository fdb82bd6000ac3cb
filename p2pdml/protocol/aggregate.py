"""The aggregation operators that need all models side by side, as the mean does not."""

from collections.abc import Sequence

import numpy as np

from p2pdml.models.layout import Vector
from p2pdml.models.median import geometric_median
from p2pdml.models.radon import iterated_radon_point, radon_number


def aggregate(operator: str, models: Sequence[Vector], weights: Sequence[float]) -> Vector:
    """The geometric median or the Radon point.

    A network that has lost too many nodes for a Radon point takes the median, which is robust too.
    """
    if len(models) == 1:
        return models[0]
    points = np.stack(models).astype(np.float64)
    if operator == "radon" and len(points) >= radon_number(points.shape[1]):
        centre = iterated_radon_point(points)
    else:
        centre = geometric_median(points, np.asarray(weights))
    return centre.astype(models[0].dtype)
