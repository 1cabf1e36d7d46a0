"""The names that pipelines, tags and namespaces are made of."""

STAGES = ("ingestion", "plan_extraction", "encoding", "vectorization", "modeling", "reporting")
TASKS = ("operator_impl", "operator_order", "full_plan", "raw_plan")
DEFAULT_TASKS = ("operator_impl", "operator_order")
GRAPH_TASKS = ("operator_impl", "operator_order", "full_plan")
SEQUENCE_VECTORIZERS = ("glove", "bow")


def vectorizers_of(task: str) -> tuple[str, ...]:
    return (*SEQUENCE_VECTORIZERS, "graph") if task in GRAPH_TASKS else SEQUENCE_VECTORIZERS
