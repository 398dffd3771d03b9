"""The paper's four benchmarks, from their own annotation files, as labelled questions."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from smartsight.base.files import FilePath, read_text, user_path
from smartsight.base.tables import first_problem
from smartsight.errors import InputError
from smartsight.jobs.evaluation.items import Item, checked

_DESCRIBE = "Describe this video in detail."


def read_benchmark(name: str, annotations: FilePath, videos: FilePath) -> list[Item]:
    """`annotations` is a file, or the folder that holds a benchmark's several files."""
    try:
        items = list(BENCHMARKS[name](user_path(annotations), user_path(videos).resolve()))
    except OSError as error:
        file = error.filename or annotations
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    except ValidationError as error:
        raise InputError(f"{annotations}: {first_problem(error)}.") from error
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{annotations} is not in {name}'s format: {error!r}.") from error
    return checked(items, annotations)


def _vript_hal(annotations: Path, videos: Path) -> Iterator[Item]:
    for row in _table(annotations):
        content = row["content"]
        yield Item(
            id=row["clip_id"],
            video=str(videos / f"{row['clip_id']}.mp4"),
            task="Vript-HAL",
            question=_DESCRIBE,
            references=(content,) if isinstance(content, str) else content,
            word_rule="vript-hal",
        )


def _event_hallusion(annotations: Path, videos: Path) -> Iterator[Item]:
    for split, file in _files(annotations, "_questions.json"):
        # The release calls one split "mix" in some places and "interleave" in others.
        names = ("mix", "interleave") if split in ("mix", "interleave") else (split,)
        folder = next((videos / n for n in names if (videos / n).is_dir()), videos / split)
        for row in _table(file):
            for number, asked in enumerate(row["questions"]):
                yield Item(
                    id=f"{split}/{row['id']}/{number}",
                    video=str(folder / f"{row['id']}.mp4"),
                    task=split,
                    question=asked["question"],
                    answer=asked["answer"],
                )


def _video_mme(annotations: Path, videos: Path) -> Iterator[Item]:
    for number, row in enumerate(_table(annotations)):
        question_id = row.get("question_id", number)
        video = videos / f"{row['videoID']}.mp4"
        yield _lettered(row, id=question_id, video=str(video), task=row["duration"])


def _video_mmmu(annotations: Path, videos: Path) -> Iterator[Item]:
    located = {file.stem: file for file in videos.glob("*/*.mp4")}
    for _, file in _files(annotations, "_video.json"):
        for track, rows in json.loads(read_text(file)).items():
            for row in rows.values():
                video = located.get(row["id"], videos / f"{row['id']}.mp4")
                item = _lettered(id=f"{track}/{row['id']}", video=str(video), task=track, row=row)
                yield item.model_copy(update={"last_frame": track.lower() == "adaptation"})


def _lettered(row: dict[str, Any], **fields: Any) -> Item:
    choices = [re.sub(r"^[A-Z]\. ", "", str(option)) for option in row["options"] or ()]
    if len(choices) < 2:  # a few of Video-MMMU's questions are open
        return Item(question=row["question"], references=(str(row["answer"]),), **fields)
    return Item(question=row["question"], choices=tuple(choices), answer=row["answer"], **fields)


def _files(annotations: Path, ending: str) -> list[tuple[str, Path]]:
    files = sorted(annotations.glob(f"*{ending}")) if annotations.is_dir() else [annotations]
    return [(file.name.removesuffix(ending), file) for file in files]


def _table(file: Path) -> list[dict[str, Any]]:
    if file.suffix == ".parquet":
        from pyarrow import parquet

        return list(parquet.read_table(file).to_pylist())
    text = read_text(file)
    if text.lstrip().startswith("["):
        return list(json.loads(text))
    return [json.loads(line) for line in text.split("\n") if line.strip()]


BENCHMARKS: dict[str, Callable[[Path, Path], Iterator[Item]]] = {
    "vript-hal": _vript_hal,
    "event-hallusion": _event_hallusion,
    "video-mme": _video_mme,
    "video-mmmu": _video_mmmu,
}
