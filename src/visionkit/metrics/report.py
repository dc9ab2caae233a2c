"""The one page that says what a model was trained on, how well it does, and where it goes wrong."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from visionkit.base.files import StrPath
from visionkit.base.outputs import OutputKind, write_output
from visionkit.metrics.evaluation import Evaluation
from visionkit.metrics.history import History
from visionkit.metrics.ranking import Curve
from visionkit.metrics.verdict import Verdict
from visionkit.pages.charts import Chart, Point, line_chart
from visionkit.pages.render import render
from visionkit.pages.report import TRAINING_REPORT, Mistake, views

_MOST_CURVES = 4


def write_report(
    path: StrPath,
    *,
    kind: OutputKind,
    evaluation: Evaluation | None,
    verdict: Verdict,
    subject: str,
    recipe: str,
    facts: Mapping[str, str],
    class_counts: Mapping[str, int],
    left_out: Sequence[tuple[str, str]],
    history: History,
    mistakes: Sequence[Mistake],
) -> Path:
    """Write the report as one HTML file that needs no other. Sections with nothing to show are left off.

    Args:
        path: The file to write.
        kind: A training report or an evaluation report.
        evaluation: The scores, or `None` if no pictures were held out.
        verdict: What they come to.
        subject: Which pictures the page is about, and its date.
        recipe: How the model was made, in a sentence or two.
        facts: Labels and values to list under the recipe.
        class_counts: The number of training pictures of each class.
        left_out: `(name, reason)` for pictures that were not used. The evaluation's own are added.
        history: The source of the training curves.
        mistakes: The wrong answers to show, worst first.
    """
    curves = evaluation.telling_curves(_MOST_CURVES) if evaluation else {}
    page = render(
        "report.html",
        title="Training report" if kind is TRAINING_REPORT else "Evaluation",
        evaluation=evaluation,
        verdict=verdict,
        subject=subject,
        recipe=recipe,
        facts=facts,
        class_counts=class_counts,
        left_out=list(dict.fromkeys(map(tuple, [*left_out, *(evaluation.left_out if evaluation else ())]))),
        curves=history_charts(history),
        coverage=coverage_chart(evaluation) if evaluation else None,
        rankings=curves,
        ranking_charts=ranking_charts(curves),
        mistakes=[(each, views(each)) for each in mistakes],
    )
    return write_output(path, kind, page)


def history_charts(history: History) -> list[Chart]:
    def both_splits(metric: str) -> dict[str, Sequence[Point]]:
        return {"training": history.series(metric), "validation": history.series(f"val_{metric}")}

    charts = [
        line_chart("Accuracy", "epoch", both_splits("accuracy"), y_shares=True),
        line_chart("Loss", "epoch", both_splits("loss")),
        line_chart("Running loss", "step", {"training": history.running_loss}),
    ]
    return [chart for chart in charts if chart]


def ranking_charts(curves: Mapping[str, Curve]) -> list[Chart]:
    roc = {name: each.roc_points for name, each in curves.items()}
    precision = {name: each.precision_points for name, each in curves.items()}
    charts = [
        line_chart("Share found (ROC curve)", "false alarms", roc, x_shares=True, y_shares=True),
        line_chart(
            "Share of answers right (precision)", "share found (recall)", precision, x_shares=True, y_shares=True
        ),
    ]
    return [chart for chart in charts if chart]


def coverage_chart(evaluation: Evaluation) -> Chart | None:
    points = [(each.share, each.accuracy or 0) for each in evaluation.coverage_curve]
    line = {"accuracy": [(0, points[0][1]), *points]}
    return line_chart(
        "Right, of the pictures that the model keeps",
        "share of pictures that it keeps",
        line,
        x_shares=True,
        y_shares=True,
    )
