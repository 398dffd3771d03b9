"""What `on_low_confidence="trim"` would keep of graded answers, and the threshold for it."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from smartsight.jobs.evaluation.metrics import Array, threshold_for
from smartsight.jobs.evaluation.records import Record


def words_by_sentence(records: Sequence[Record]) -> tuple[Array, Array]:
    """For each graded word: the confidence of its sentence, and whether it is supported."""
    rows = []
    for record in records:
        if not (record.trace and record.has_references) or record.trace.is_json:
            continue
        placed = list(zip(record.trace.statements, record.words, strict=False))
        for sentence in record.trace.sentences:
            inside = [word for at, word in placed if sentence.start <= at.start < sentence.end]
            rows += [(fmean(each.confidence for each in inside), word.supported) for word in inside]
    confidences, supported = np.array(rows, np.float64).reshape(-1, 2).T
    return confidences, supported


def trim_threshold(records: Sequence[Record], error_rate: float) -> tuple[float, float] | None:
    """The lowest threshold that leaves at most this share unsupported, and the share it keeps."""
    confidences, supported = words_by_sentence(records)
    return threshold_for(confidences, supported, error_rate) if len(confidences) else None
