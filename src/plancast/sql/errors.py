"""Why a statement cannot be understood."""

from plancast.errors import PlancastError


class QueryError(PlancastError):
    """A problem with one statement. `offset` is the index of the character where it lies."""

    def __init__(self, problem: str, offset: int | None = None) -> None:
        super().__init__(problem)
        self.offset = offset


class LimitError(QueryError):
    """A statement past a stated limit. It is not worth a server's time either."""
