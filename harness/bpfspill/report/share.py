"""A count of exact results, shown as a percentage."""

from typing import NamedTuple


class Share(NamedTuple):
    right: int
    out_of: int

    def __str__(self) -> str:
        if not self.out_of:
            return "-"
        # Rounded down, so that only a perfect score reads 100%.
        return f"{self.right * 10000 // self.out_of / 100:g}%"
