"""What a part concludes."""

from dataclasses import dataclass


class Invalid(Exception):
    """The run did not go as the method needs, so its figures would mean nothing."""


@dataclass(frozen=True)
class Verdict:
    what: str
    figure: float
    limit: float
    unit: str = ""
    is_aim: bool = False

    @property
    def met(self) -> bool:
        return self.figure <= self.limit

    def __str__(self) -> str:
        figure = f"{round(self.figure, 3):g} {self.unit}".strip()
        limit = f"{self.limit:g} {self.unit}".strip()
        kind = "aim" if self.is_aim else "target"
        return f"{'met' if self.met else 'MISSED':6}  {self.what}: {figure} ({kind}: at most {limit})"
