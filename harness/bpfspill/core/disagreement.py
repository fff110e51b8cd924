"""Where a prediction and a compiler part ways."""

from typing import NamedTuple


class Disagreement(NamedTuple):
    """The first place where the model and a compiler differ."""

    stage: str
    position: str
    expected: str  # The model's side.
    observed: str  # The compiler's side.

    def __str__(self) -> str:
        return f"{self.stage}, {self.position}: expected {self.expected}, observed {self.observed}"
