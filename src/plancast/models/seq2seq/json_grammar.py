"""The cleansed text of a JSON plan.

It is JSON; each node opens with a known "Node Type", repeats no key, and has enough children.
"""

from typing import NamedTuple

from plancast.models.seq2seq.tree_grammar import NAME_STARTS
from plancast.plans.node_types import INPUTS
from plancast.vectorizers.cleansing import SYMBOLS

_OPENING = ("{", '"', "node", "type", '"', ":", '"')


class Frame(NamedTuple):
    """An object or array that is still open."""

    closer: str
    keys: frozenset[tuple[str, ...]] = frozenset()
    owed: int = 0  # children that a node, or its "Plans", still lacks
    plans: bool = False


class JsonState(NamedTuple):
    phase: str
    stack: tuple[Frame, ...]
    words: tuple[str, ...] = ()  # of the key or the node's opening being read


class JsonGrammar:
    start = JsonState("opening", ())

    def advance(self, state: JsonState, token: str) -> JsonState | None:
        phase, stack, words = state
        match phase, token:
            case "opening", _ if token == _OPENING[len(words)]:
                words = (*words, token)
                return (
                    JsonState("type", stack)
                    if words == _OPENING
                    else JsonState(phase, stack, words)
                )
            case "type", '"' if " ".join(words) in INPUTS:
                node = Frame("}", frozenset({("node", "type")}), INPUTS[" ".join(words)])
                return JsonState("after", (*stack, node))
            case "type", _ if (*words, token) in NAME_STARTS:
                return JsonState(phase, stack, (*words, token))
            case "member", '"':
                return JsonState("key", stack)
            case "key", '"' if words and words not in stack[-1].keys:
                frame = stack[-1]._replace(keys=stack[-1].keys | {words})
                return JsonState("colon", (*stack[:-1], frame), words)
            case "key", _ if token not in SYMBOLS or token == "-":
                return JsonState(phase, stack, (*words, token))
            case "colon", ":":
                return JsonState("plans" if words == ("plans",) else "value", stack)
            case "plans", "[":
                children = Frame("]", owed=stack[-1].owed, plans=True)
                return _next_item((*stack[:-1], stack[-1]._replace(owed=0), children))
            case (("value" | "first"), '"') | ("escape", _):
                return JsonState("string", stack)
            case (("value" | "first"), ("true" | "false" | "null")) | ("string", '"'):
                return JsonState("after", stack)
            case (("value" | "first"), "["):
                return JsonState("first", (*stack, Frame("]")))
            case (("value" | "first"), "{"):
                return JsonState("member", (*stack, Frame("}")))
            case "string", _:
                return JsonState("escape", stack) if token == "\\" else state
            case "after", "," if stack:
                return _next_item(stack)
            case (("after" | "first"), _) if stack and token == stack[-1].closer:
                return None if stack[-1].owed else JsonState("after", stack[:-1])
        return None

    def closing(self, state: JsonState) -> list[str] | None:
        leaf = [*_OPENING, "result", '"', "}"]
        if state == self.start:
            return leaf
        if state.phase != "after":
            return None
        tokens = []
        for frame in reversed(state.stack):
            children = [",", *leaf] * frame.owed
            if children and not frame.plans:
                children = [",", '"', "plans", '"', ":", "[", *children[1:], "]"]
            tokens += [*children, frame.closer]
        return tokens


def _next_item(stack: tuple[Frame, ...]) -> JsonState:
    top = stack[-1]
    if top.plans:
        return JsonState("opening", (*stack[:-1], top._replace(owed=max(top.owed - 1, 0))))
    return JsonState("member" if top.closer == "}" else "value", stack)
