"""A replay's figures, over the whole file and along it, and what they do not show."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from everlearn.cli import figures
from everlearn.cli.backtest import pictures
from everlearn.cli.backtest.prequential import MODEL, Backtest
from everlearn.cli.figures import Figures
from everlearn.cli.showing import FIGURES, figure
from everlearn.cli.terminal import counted, listed, shown
from everlearn.learning.evidence.evaluation import Marked, evaluate
from everlearn.learning.evidence.ranking import MOST_CLASSES

MOST_STRETCHES = 20
FEWEST = 20  # rows, or rows of a rare class, for one point of the chart
FEW = 100  # with fewer of those in the whole file, the verdict warns of chance
LIMITS = (
    "Not replayed: rehearsal in quiet time, corrections, assumed labels, and settings other than "
    "the defaults. The figures are too good if a column was filled in after the answer was known, "
    "if rows repeat, or if labels really take longer than --delay. They say little if the file is "
    "not in order of time."
)


@dataclass
class Result:
    task: str
    rows: int
    scored: int
    delay: int
    batch: int
    headline: str
    """The figure that suits the task, which the chart shows."""
    figures: dict[str, Figures]
    """Of the model and each baseline."""
    chart: pictures.Chart


def judged(replay: Backtest, targets: Sequence[str]) -> Result:
    whole = {name: _figures(replay, parts) for name, parts in replay.answers.items()}
    _, *baselines = whole.values()
    for found in baselines:  # they give no intervals, and the latest label no probabilities
        for each in found, *found.get("outputs", ()):
            each.pop("interval_coverage", None)
    baselines[-1].pop("log_loss", None)
    rare, outputs = figures.rare_class(whole[MODEL]), replay.schema.outputs
    if outputs:  # R squared has no unit, so a large output does not hide the others
        headline = "absolute_error" if outputs == 1 else "r2"
    else:
        headline = "f1" if replay.schema.has_sets else "roc_area" if rare else "accuracy"

    ends = np.cumsum([len(part.targets) for part in replay.answers[MODEL]])
    scored = int(ends[-1])
    count = np.clip((rare["positives"] if rare else scored) // FEWEST, 1, MOST_STRETCHES)
    stops = np.unique(ends.searchsorted(np.arange(1, count + 1) * scored // count)) + 1
    stretches = list(map(slice, [0, *stops], stops))

    def point(parts: list[Marked]) -> float | None:
        found = _figures(replay, parts)
        if rare:  # another class may be the rarest in this stretch
            theirs = found["rare_class"]
            return theirs[headline] if theirs and theirs["y"] == rare["y"] else None
        return found[headline]

    of = f"{shown(rare['y'])} in {listed(targets, 3)}" if rare else listed(targets, 3)
    chart = pictures.Chart(
        f"{FIGURES[headline][0]} for {of}, in each stretch of rows",
        headline,
        (ends[stops - 1] + replay.rows - scored).tolist(),
        {name: [point(parts[s]) for s in stretches] for name, parts in replay.answers.items()},
    )
    return Result(
        replay.task, replay.rows, scored, replay.delay, replay.batch, headline, whole, chart
    )


def in_words(result: Result, targets: Sequence[str]) -> str:
    own = result.figures[MODEL]
    late = f", {counted(result.delay)} late" if result.delay else ""
    pace = "one" if result.batch == 1 else f"up to {result.batch}"
    how = (
        f"Replayed {counted(result.rows)} in order through a new {result.task} model. Each was "
        f"predicted before its label was learned. The model and the baselines got the labels "
        f"{pace} at a time{late}. The last {result.scored:,} rows are scored, since the others "
        "came before any label."
    )
    parts = [
        textwrap.fill(how, 80),
        figures.side_by_side(result.figures, targets),
        textwrap.fill(_verdict(result), 80),
        *figures.about_rare_class(own),
        pictures.as_text(result.chart),
        textwrap.fill(LIMITS, 80),
    ]
    return "\n\n".join(filter(None, parts))


def _figures(replay: Backtest, parts: list[Marked]) -> Figures:
    found = evaluate(replay.task, parts, replay.schema.labels)
    if len(replay.schema.labels) > MOST_CLASSES and "rare_class" in found:
        found["rare_class"] = None  # it would cover only the rows from when there were fewer
    return found


def _verdict(result: Result) -> str:
    name, sign = result.headline, -1 if result.headline == "absolute_error" else 1
    values = {who: figures.with_areas(found).get(name) for who, found in result.figures.items()}
    scores = {who: sign * value for who, value in values.items() if value is not None}
    if scores.pop(MODEL, None) is None or not scores:
        return ""
    best, rare = max(scores, key=scores.__getitem__), figures.rare_class(result.figures[MODEL])
    is_ahead = sign * (values[MODEL] or 0) > scores[best]
    verdict = (
        f"By {FIGURES[name][0]}, {MODEL} did {'better' if is_ahead else 'no better'} than the best "
        f"baseline, the {best}: {figure(name, values[MODEL])} against {figure(name, values[best])}."
    )
    lines = zip(result.chart.lines[MODEL], result.chart.lines[best], strict=True)
    wins = [sign * (a - b) > 0 for a, b in lines if a is not None and b is not None]
    if len(wins) > 1:
        verdict += f" It was ahead in {sum(wins)} of the chart's {len(wins)} stretches."
    if (evidence := rare["positives"] if rare else result.scored) < FEW:
        which = " of the rare class" if rare else ""
        verdict += f" With only {counted(evidence)}{which}, that may be chance."
    return verdict
