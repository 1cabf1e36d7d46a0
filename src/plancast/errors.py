"""The root of every error that plancast explains to its user."""


class PlancastError(Exception):
    """A problem that the user can act on. The message names the place and the remedy."""
