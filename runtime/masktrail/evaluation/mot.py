"""HOTA, IDF1, MOTA and id switches, through TrackEval."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from masktrail.arrays import Floats
from masktrail.errors import InputError, MasktrailError
from masktrail.evaluation.report import Report, Scores
from masktrail.outputs.mot import mot_rows
from masktrail.result import Result
from masktrail.sources.folders import read_sequence_info
from masktrail.sources.mot_table import FRAME, HEIGHT, read_mot_table
from masktrail.sources.select import source_name

LABELS = Path("gt", "gt.txt")
DETECTIONS = Path("det", "det.txt")
# By the start of a sequence's name. These sets label distractors, which the rules remove.
RULES = {"mot16": "MOT17", "mot17": "MOT17", "dancetrack": "MOT17", "mot20": "MOT20"}


def table_of(results: Iterable[Result]) -> Floats:
    """A run as the rows that `score_mot` takes."""
    return np.concatenate([mot_rows(result) for result in results])


def score_mot(tracks: Mapping[Path, ArrayLike], max_frames: int | None = None) -> Report:
    """Score each sequence folder's rows of frame (from 1), id, left, top, width, height.

    Further columns are ignored. `max_frames` scores only the start of each sequence.
    """
    trackeval = import_trackeval()
    quiet = {"PRINT_CONFIG": False}
    metrics = [
        trackeval.metrics.HOTA(),
        trackeval.metrics.Identity(dict(quiet)),
        trackeval.metrics.CLEAR(dict(quiet)),
    ]
    sequences = {
        source_name(folder): _prepare(trackeval, folder, np.asarray(rows, float), max_frames)
        for folder, rows in tracks.items()
    }
    counts = [{name: m.eval_sequence(data) for name, data in sequences.items()} for m in metrics]
    pooled = (metric.combine_sequences(each) for metric, each in zip(metrics, counts, strict=True))
    return Report(
        {name: _scores(*(each[name] for each in counts)) for name in sequences}, _scores(*pooled)
    )


def import_trackeval() -> ModuleType:
    try:
        import trackeval
    except ImportError as error:
        raise MasktrailError(
            f"scoring boxes needs masktrail's eval extra ({error}). To add it beside the headless "
            "OpenCV: pip install scipy tabulate && pip install --no-deps trackeval"
        ) from None
    module: ModuleType = trackeval
    return module


def _prepare(trackeval: ModuleType, folder: Path, rows: Floats, max_frames: int | None) -> Any:
    """One sequence as TrackEval's metrics take it. TrackEval reads only files."""
    name = source_name(folder)
    labels = read_mot_table(folder / LABELS)
    rows = rows[:, : HEIGHT + 1] if rows.size else np.empty((0, HEIGHT + 1))
    last_result, last_label = (int(table[:, FRAME].max(initial=1)) for table in (rows, labels))
    length = read_sequence_info(folder).length or max(last_result, last_label)
    if last_result > length:
        raise InputError(f"{name} has {length} frames, but its results reach frame {last_result}")
    length = min(length, max_frames or length)
    rules = next((rule for start, rule in RULES.items() if name.lower().startswith(start)), "MOT15")
    with tempfile.TemporaryDirectory() as scratch:
        tables = {"labels": labels, name: np.column_stack([rows, np.ones((len(rows), 2))])}
        for stem, table in tables.items():
            kept = table[table[:, FRAME] <= length]
            np.savetxt(Path(scratch, f"{stem}.txt"), kept, "%.10g", ",")
        try:
            dataset = trackeval.datasets.MotChallenge2DBox(
                {
                    "GT_FOLDER": scratch,
                    "GT_LOC_FORMAT": "{gt_folder}/labels.txt",
                    "TRACKERS_FOLDER": scratch,
                    "TRACKERS_TO_EVAL": [""],
                    "TRACKER_SUB_FOLDER": "",
                    "SKIP_SPLIT_FOL": True,
                    "SEQ_INFO": {name: length},
                    "BENCHMARK": rules,
                    "PRINT_CONFIG": False,
                }
            )
            raw = dataset.get_raw_seq_data("", name)
            return dataset.get_preprocessed_seq_data(raw, "pedestrian")
        except trackeval.utils.TrackEvalException as error:
            raise InputError(f"can't score {name}: {error}") from None


def _scores(hota: dict[str, Any], identity: dict[str, Any], clear: dict[str, Any]) -> Scores:
    shares = {name: hota[name].mean() for name in ("HOTA", "DetA", "AssA")}
    shares |= {"IDF1": identity["IDF1"], "MOTA": clear["MOTA"]}
    return {name: 100 * float(share) for name, share in shares.items()} | {
        "IDSW": int(clear["IDSW"])
    }
