"""An evaluation's figures as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from everlearn.cli.showing import FIGURES, figure, table
from everlearn.cli.terminal import counted, listed, shown

Figures = dict[str, Any]

RARE = 0.2  # of the rows; below this, accuracy says little about a class
LEVELS = 0.001, 0.0035, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.9
MOST_CLASSES = 20


def rare_class(found: Figures) -> Figures | None:
    rare = found.get("rare_class")
    return rare if rare and rare["rate"] < RARE else None


def with_areas(found: Figures) -> Figures:
    """The figures of the whole, and beside them those of a rare class."""
    return (rare_class(found) or {}) | found


def side_by_side(columns: Mapping[str, Figures], targets: Sequence[str]) -> str:
    """A row for each figure that the first column has."""
    every = [with_areas(found) for found in columns.values()]
    rows = [["", *columns]] + [
        [words, *(figure(name, found.get(name)) for found in every)]
        for name, (words, _) in FIGURES.items()
        if name in every[0] and name != "relative_error"  # it is the ratio of two columns
    ]
    if len(outputs := every[0].get("outputs", ())) > 1:
        for n in range(len(outputs)):
            errors = (
                found["outputs"][n].get("absolute_error") if "outputs" in found else None
                for found in every
            )
            name = shown(targets[n]) if len(targets) == len(outputs) else f"output {n + 1}"
            rows.append([f"mean error of {name}", *(figure("absolute_error", e) for e in errors)])
    return table(rows)


def about_rare_class(found: Figures) -> list[str]:
    """Paragraphs that name it, and say what flagging it at each probability would give."""
    if not (rare := rare_class(found)):
        return []
    rows = [["p at least", "flagged", "precision", "recall"]] + [
        [f"{each['p']:g}", f"{each['flagged']:.1%}", *_shares(each)]
        for each in rare["thresholds"]
        if each["p"] in LEVELS and each["flagged"]
    ]
    words = (
        f"The areas are for the rare class {shown(rare['y'])}: {counted(rare['positives'])}, "
        f"or {rare['rate']:.2%}.\nFlagging it by its probability would give:"
    )
    return [words, table(rows)]


def evaluation(name: str, found: Figures, targets: Sequence[str]) -> str:
    guess = _baseline(found) | {"outputs": list(map(_baseline, found.get("outputs", ())))}
    if rare := rare_class(found):
        guess |= {"roc_area": 0.5, "precision_recall_area": rare["rate"]}
    parts = [
        f"Evaluated {counted(found['rows'])} with weights that had learned "
        f"{found['position']:,}. Nothing was taught.",
        side_by_side({name: found, "a guess": guess}, targets),
        *about_rare_class(found),
    ]
    if classes := sorted(found.get("classes", ()), key=lambda each: -each["count"]):
        rows = [[shown(c["y"]), f"{c['count']:,}", *_shares(c)] for c in classes[:MOST_CLASSES]]
        parts.append(table([["class", "count", "precision", "recall"], *rows]))
    if rest := classes[MOST_CLASSES:]:
        parts.append(f"For the other {counted(len(rest), 'class')}, pass --json.")
    if unknown := found.get("unknown_labels"):
        parts.append(f"The model does not know {listed(unknown)}, which count as wrong.")
    return "\n\n".join(parts)


def _baseline(found: Figures) -> Figures:
    return {name: found.get(f"baseline_{name}") for name in FIGURES}


def _shares(found: Figures) -> list[str]:
    return [figure(name, found[name]) for name in ("precision", "recall")]
