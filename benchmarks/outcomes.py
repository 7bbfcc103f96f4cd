"""What one trial can give."""

from attrs import frozen


class Failed(Exception):
    """The tool tried, and gave an error, a wrong answer or no answer in time."""


class Cannot(Exception):
    """The tool does not offer this, or something that the row needs is missing."""


@frozen
class Reading:
    value: float
    unit: str = "s"
    # What was wrong with the result, where its time is still worth showing.
    flaw: str = ""


Readings = dict[str, Reading]
