"""A Label Studio project's labelling set-up: what its tasks show, and the one question it asks."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

from everlearn import limits
from everlearn.answers import Label, Prediction, Task
from everlearn.api.adapters.signature import takes_text
from everlearn.service.errors import Conflict, Invalid, shown
from everlearn.service.model.rows import X
from everlearn.service.model.schema import Schema

QUESTIONS = ("Choices", "Number", "Rating")
READABLE = ("Text", "HyperText", "Table")
VARIABLE = re.compile(r"\$(\w+(?:\.\w+)*)")


@dataclass(frozen=True)
class Setup:
    task: Task
    kind: str
    """A result's `type`, which is also the key in its `value`."""
    from_name: str
    to_name: str
    variables: tuple[str, ...]
    """The keys of a task's data that annotators see. Others may give y away, and are not read."""
    choices: frozenset[str]
    lowest: float
    highest: float
    step: float

    def check(self, model: str, task: Task, schema: Schema) -> None:
        if task != self.task:
            raise Conflict(f"The project needs {self.task}, but the task of {model} is {task}.")
        if schema.width or (schema.outputs and schema.y_is_list):
            raise Conflict(f"{model} was taught lists of numbers, which a project cannot give.")

    def x(self, data: dict[str, Any], schema: Schema) -> X:
        record = {name: _looked_up(data, name) for name in self.variables}
        if len(record) == 1:  # so that a model taught elsewhere finds its own fields
            (value,) = record.values()
            if isinstance(value, dict) or (isinstance(value, str) and takes_text(schema)):
                return value
        return record

    def y(self, results: Iterable[dict[str, Any]], schema: Schema) -> Any:
        """An annotation's answer; None if it gives none."""
        own = next((each for each in results if each.get("from_name") == self.from_name), {})
        value = own.get("value", {})
        said = value.get(self.kind) if isinstance(value, dict) else value
        if self.task == "regression":
            return said
        said = said or []
        if not (isinstance(said, list) and all(isinstance(choice, str) for choice in said)):
            raise Invalid(f"The choices must be a list of strings, and are {shown(said)}.")
        known = {_spelled(label): label for label in schema.numbers}
        labels = [known.get(choice, choice) for choice in said]
        return labels if self.task == "multilabel" else next(iter(labels), None)

    def result(self, prediction: Prediction) -> dict[str, Any] | None:
        """A prediction in Label Studio's form; None if the project does not offer its class."""
        y: Any = prediction.y
        if self.task == "regression":
            value: Any = self._allowed(y)
        else:
            labels = y if self.task == "multilabel" else [y]
            if not (value := [each for each in map(_spelled, labels) if each in self.choices]):
                return None
        names = {"from_name": self.from_name, "to_name": self.to_name}
        return names | {"type": self.kind, "value": {self.kind: value}}

    def _allowed(self, amount: float) -> float:
        if self.step:
            start = self.lowest if math.isfinite(self.lowest) else 0
            amount = start + round((amount - start) / self.step, 0) * self.step
        amount = float(f"{min(max(amount, self.lowest), self.highest):.7g}")
        return int(amount) if amount.is_integer() else amount


def read_setup(config: str) -> Setup:
    root = _parsed(config)
    question = _question(root)
    shown_tags = [tag for tag in root.iter() if tag.tag in (*READABLE, "Header")]
    _check_subject(root, question)
    if any(tag.get("valueType") == "url" for tag in shown_tags):
        raise _unsupported('it has valueType="url", and Everlearn fetches nothing')
    variables = [name for tag in shown_tags for name in VARIABLE.findall(tag.get("value", ""))]
    if not variables:
        raise _unsupported('it shows none of a task\'s data, as value="$text" would')

    task: Task = "regression"
    choices = frozenset(c.get("alias") or c.get("value", "") for c in question.iter("Choice"))
    if question.tag == "Choices":
        task = "multilabel" if question.get("choice") == "multiple" else "classification"
    if question.tag == "Rating":
        scale = 1.0, _number(question, "maxRating", 5), 1.0
    else:
        ends = _number(question, "min", -math.inf), _number(question, "max", math.inf)
        scale = *ends, _number(question, "step", 0)
    names = question.get("name", ""), question.get("toName", "")
    return Setup(task, question.tag.lower(), *names, (*dict.fromkeys(variables),), choices, *scale)


def _parsed(config: str) -> Element:
    if len(config) > limits.ROW_BYTES:
        raise _unsupported(f"it is over the limit of {limits.ROW_BYTES // limits.MIB} MiB")
    if "<!DOCTYPE" in config:  # whose entities can expand without end
        raise _unsupported("it has a DOCTYPE")
    try:
        return fromstring(config.strip())
    except (ParseError, ValueError) as error:
        raise _unsupported(f"it is not valid XML ({error})") from None


def _question(root: Element) -> Element:
    questions = [tag for tag in root.iter() if tag.tag in QUESTIONS]
    if not questions:
        others = sorted({tag.tag for tag in root.iter() if tag.get("toName")})
        raise _unsupported(f"it asks with {shown(others)}" if others else "it asks nothing")
    if questions[1:]:
        names = shown([tag.get("name") for tag in questions])
        raise _unsupported(f"it asks several questions, {names}, and a model learns one")
    (question,) = questions
    for option in ("perRegion", "perItem", "allowNested"):
        if question.get(option, "").lower() == "true":
            raise _unsupported(f"its {question.tag} has {option}")
    if question.tag == "Choices" and (question.get("value") or question.find(".//Choice") is None):
        raise _unsupported("its choices are not listed as Choice tags")
    return question


def _check_subject(root: Element, question: Element) -> None:
    named = {tag.get("name"): tag.tag for tag in root.iter()}
    for name in question.get("toName", "").split(","):
        if (kind := named.get(name.strip())) not in READABLE:
            raise _unsupported(f"its question is about {shown(kind) if kind else 'no tag'}")


def _number(tag: Element, name: str, default: float) -> float:
    try:
        value = float(tag.get(name, ""))
    except ValueError:  # absent, or step="any"
        return default
    return value if math.isfinite(value) else default


def _unsupported(reason: str) -> Invalid:
    return Invalid(
        f"This labelling set-up is not supported: {reason}. It needs one Choices, Number or "
        "Rating tag, about a Text, HyperText or Table."
    )


def _looked_up(data: Any, variable: str) -> Any:
    if variable in data:
        return data[variable]
    for key in variable.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _spelled(label: Label) -> str:
    """Choices are strings, though a model's labels may be whole numbers or booleans."""
    return label if isinstance(label, str) else shown(label)
