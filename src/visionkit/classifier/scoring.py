"""Score a classifier on labelled pictures."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.base.files import StrPath
from visionkit.base.outputs import require_free
from visionkit.base.progress import say
from visionkit.base.text import some_of
from visionkit.classifier.predictor import Predictor
from visionkit.classifier.reporting import write_model_report
from visionkit.classifier.seen import seen_caveat
from visionkit.core.cautions import Caution
from visionkit.core.task import Task
from visionkit.data.dataset import ImageDataset
from visionkit.data.opening import open_dataset
from visionkit.errors import DataError
from visionkit.metrics.diagnosis import diagnosed
from visionkit.metrics.evaluation import Evaluation
from visionkit.pages.report import EVALUATION_REPORT
from visionkit.runtime.onnx_model import Weights


def as_dataset(data: ImageDataset[Any] | StrPath) -> ImageDataset[Any]:
    if isinstance(data, str | os.PathLike):
        return open_dataset(data)
    if not isinstance(data, ImageDataset):
        raise DataError(
            f"A {type(data).__name__} is not a dataset. Pass a path, or what visionkit.open_dataset returns; "
            "that also takes pictures in memory, with labels=."
        )
    return data


def labels_among(classes: list[str], dataset: ImageDataset[Any], task: Task | None = None) -> NDArray[np.int64]:
    """`dataset.labels` for these classes, matched by name, in the form of `task` or of the dataset's own."""
    index_of = {name: index for index, name in enumerate(classes)}
    if unknown := [name for name, count in dataset.class_counts.items() if count and name not in index_of]:
        raise DataError(
            f"{dataset.origin} has classes that the model lacks: {some_of(map(repr, unknown))}. The model's are "
            f"{some_of(map(repr, classes), 12)}. Rename them with --names (names=), or leave them out."
        )
    indices = [[index_of[label] for label in sample.labels] for sample in dataset.samples]
    return (task or dataset.task).encode(indices, len(classes))


def evaluate(model: Predictor, seen: Weights, data: ImageDataset[Any] | StrPath, report: StrPath | None) -> Evaluation:
    if report is not None:
        require_free(report, EVALUATION_REPORT)
    dataset = as_dataset(data)
    if len(splits := dataset.splits) > 1:
        labelled = [name for name in splits if splits[name].labelled.any()] or list(splits)
        say(f"Scoring the {labelled[-1]} split of {dataset.origin}.")
        dataset = splits[labelled[-1]]
    truth, has_label = labels_among(model.classes, dataset, model.card.task), dataset.labelled
    if not has_label.any():
        raise DataError(f"{dataset.origin} has no labels to score against. Use predict for it.")
    answers = model.predict(dataset)
    left_out = [(problem.name, problem.reason) for problem in dataset.problems]
    scored = []
    for at, answer in enumerate(answers):
        if answer.error or not has_label[at]:
            left_out.append((answer.name, answer.error or "It has no label."))
        else:
            scored.append(at)
    dataset = dataset.subset(scored)
    overlap = seen_caveat(seen, model.preparer.as_read(dataset))
    evaluation = Evaluation(
        classes=model.classes,
        truth=truth[scored],
        probabilities=np.array([list(answers[at].probabilities.values()) for at in scored]),
        names=[sample.name for sample in dataset.samples],
        left_out=left_out,
        cautions=[Caution("overlap", overlap)] * bool(overlap) + answers.cautions,
        task=model.card.task,
        thresholds=model.card.thresholds,
    )
    evaluation = diagnosed(evaluation)
    if report is not None:
        write_model_report(Path(report), model, evaluation, dataset)
    return evaluation
