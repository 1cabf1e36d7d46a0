"""How much searching PostgreSQL itself would do for a join problem."""

from plancast.planner.problem import Problem


def server_effort(problem: Problem) -> float:
    """Roughly, the pairs of inputs that it would cost; planning time grows in step with them."""
    count, costs = len(problem.bases), problem.costs
    if count >= costs.geqo_threshold:
        # The genetic search builds a whole tree for each of its pool and generations.
        return 2 * min(2 ** (count + 1), 50 * costs.geqo_effort) * (count - 1)
    if count < 3:
        return 0.0
    clique = max((each.mask.bit_count() for each in problem.classes), default=1)
    star = max(base.neighbours.bit_count() for base in problem.bases)
    # Each relation outside the densest part multiplies the sets by less than two.
    return max(
        3**clique / 2 * 1.7 ** (count - clique), star * 2**star / 2 * 1.5 ** (count - star - 1)
    )
