"""How a method tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # given what is running, the steps done and the steps in all


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""
