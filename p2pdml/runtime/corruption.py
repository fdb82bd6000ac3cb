"""A node that misreports its model, to test robust aggregates against."""

from dataclasses import dataclass

from p2pdml.learners.base import Adapter
from p2pdml.models.layout import Layout, Vector


@dataclass
class Misreporter:
    honest: Adapter
    factor: float

    @property
    def layout(self) -> Layout:
        return self.honest.layout

    def read(self) -> Vector:
        return self.honest.read() * self.factor

    def write(self, vector: Vector) -> None:
        self.honest.write(vector)
