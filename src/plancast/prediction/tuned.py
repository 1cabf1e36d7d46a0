"""Prediction from a model that `plancast tune` has fine-tuned."""

from collections.abc import Iterator

from plancast.advice.recipes import RECIPES, Planners, QueryRecipes
from plancast.advice.safety import TiePolicy
from plancast.models.graph.model import GraphModel
from plancast.models.graph.speed import Situation, SpeedModel
from plancast.prediction.policy import Advise, why_no_advice
from plancast.prediction.predictor import Prediction, Predictor, as_far_as_known, not_understood
from plancast.sql.binder import bind
from plancast.sql.catalog import Catalog
from plancast.sql.errors import QueryError
from plancast.workloads.readers.statements import Statement


class TunedPredictor(Predictor):
    """It seeks one fast plan, not PostgreSQL's. `confidence` is the chance of a gain."""

    def __init__(self, model: GraphModel, catalog: Catalog, speed: SpeedModel) -> None:
        super().__init__(model, catalog)
        self.speed = speed
        self._planners = Planners(catalog)

    def _answers(
        self, statements: list[Statement], advise: Advise, k: int, ties: TiePolicy
    ) -> Iterator[Prediction]:
        for statement in statements:
            try:
                query = bind(statement.text, self.catalog)
                choice = self._planners.choice(query)
            except QueryError as error:
                yield not_understood(statement, error)
                continue
            recipes = QueryRecipes(query, plan := choice.candidates[0].plan())
            (pick,) = self.speed.picks([Situation(choice, recipes.merges)])
            note = why_no_advice(query, ties)
            if not note and advise == "auto" and not pick.is_sure:
                note = "not confident that any advice would make it faster"
            advice = None if note else recipes.advice(RECIPES[pick.recipe])
            prediction = Prediction(statement.text, plan, pick.chance, note, advice)
            yield as_far_as_known(prediction, query, advise, ties)
