"""A library's retrieval, abstention and speed, through `VideoLibrary`.

FOLDER has MSR-VTT clips and a `clips.jsonl` (see docs/confidence.md). The questions in
library_questions.tsv are model-labelled: a model wrote them from each clip's captions. Those
marked "fit" chose the default threshold, and those marked "test" are asked here.
"""

import argparse
import csv
import json
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from llama_index.core.vector_stores import ExactMatchFilter, MetadataFilters

from harness import describe_machine, in_own_process, report, timed
from smartsight import Video
from smartsight.language import words
from smartsight.library.store import Entry, Store
from smartsight.options import SourceOptions
from smartsight.timeline.segments import Segment
from smartsight_integrations.llama_index import VideoLibrary


def read_clips(folder):
    rows = map(json.loads, (folder / "clips.jsonl").read_text("utf-8").splitlines())
    return [row | {"path": str(folder.resolve() / row["video"])} for row in rows]


def only(paths, operator="in"):
    return MetadataFilters(
        filters=[ExactMatchFilter(key="file_path", value=paths, operator=operator)]
    )


def ranks(library, clips, filters=None):
    """Of each clip among the five nodes that a retriever gives by default; 5 if it is not there."""
    retriever, found = library.as_retriever(filters=filters), []
    for clip in clips:
        paths = [node.metadata["file_path"] for node in retriever.retrieve(clip["search_query"])]
        found.append([*paths, clip["path"]].index(clip["path"]))
    return np.array(found)


def retrieval(arguments):
    clips, library = read_clips(arguments.folder), VideoLibrary(arguments.store)
    seconds, changes = timed(library.add, [clip["path"] for clip in clips])
    report(changes, "times real time", sum(clip["duration_s"] for clip in clips) / seconds)
    places = ranks(library, clips)
    report("first", (places < 1).mean(), "top five", (places < 5).mean())
    some = clips[:50]
    apart = (ranks(library, some, only([clip["path"] for clip in some])) < 1).mean()
    with TemporaryDirectory() as folder:
        starts = join(some, path := Path(folder, "joined.mp4"))
        (joined := VideoLibrary(folder)).add(path)
        tops = [joined.search(clip["search_query"], 1)[0].segment for clip in some]
    overlaps = [min(t.end_s, starts[n + 1]) - max(t.start_s, starts[n]) for n, t in enumerate(tops)]
    report("50 clips: apart", apart, "joined, by over a second", np.mean(np.array(overlaps) > 1))


def join(clips, path, rate=3):
    counts = [0]
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", rate, {"crf": "18"}, width=298, height=224)
        for clip in clips:
            with av.open(clip["path"]) as source:
                frames = [f.to_ndarray(format="rgb24") for f in source.decode(video=0)]
            for frame in frames:
                output.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
            counts.append(len(frames))
        output.mux(stream.encode(None))
    return np.cumsum(counts) / rate


def questions(arguments):
    paths = {clip["id"]: clip["path"] for clip in read_clips(arguments.folder)}
    library = VideoLibrary(arguments.store)
    with Path(__file__).with_name("library_questions.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["part"] == "test"]
    saved = arguments.store / "answers.jsonl"
    results = list(map(json.loads, saved.read_text().splitlines())) if saved.exists() else []
    for row, present in [(row, p) for row in rows for p in (True, False)][len(results) :]:
        path = paths[f"video{row['clip']}"]
        engine = library.as_query_engine(filters=None if present else only([path], "nin"), seed=0)
        seconds, response = timed(engine.query, row["question"])
        [best, *_] = engine.retriever.retrieve(row["question"])
        scores = response.metadata["smartsight"]
        cited = [citation["file_path"] for citation in scores["citations"]]
        results.append(
            row
            | scores
            | {
                "present": present,
                "text": str(response),
                "seconds": seconds,
                "best": best.score,
                "best_is_right": best.metadata["file_path"] == path,
                "cites_right": cited[:1] == [path],
                "has_word": bool(words.stems(row["answer"]) & words.stems(str(response))),
            }
        )
        with saved.open("a") as file:
            print(json.dumps(results[-1]), file=file)
    trade_off(results)


def trade_off(results):
    present = [result for result in results if result["present"]]
    absent = [result for result in results if not result["present"]]

    def show(label, answers, *shares):
        given = list(filter(answers, present))
        abstains = 1 - statistics.fmean(map(answers, absent))
        means = (np.mean([result[key] for result in given]) for key in shares)
        report(label, "abstains", abstains, "answers", len(given) / len(present), *means)

    for least in (0.1, 0.2, SourceOptions().min_relevance, 0.4, 0.5, 0.7):
        show(f"min_relevance {least}", lambda r, least=least: r["best"] >= least, "best_is_right")
    for least in (0, 0.4, 0.5, 0.6, 0.7):
        show(
            f"min_confidence {least}",
            lambda r, least=least: r["confidence"] is not None and r["confidence"] >= least,
            "cites_right",
            "has_word",
        )
    for answered in (True, False):
        times = [r["seconds"] for r in results if bool(r["citations"]) == answered]
        report(
            "answered" if answered else "abstained",
            "median s",
            statistics.median(times),
            max(times),
        )


def index_once(path):
    with TemporaryDirectory() as folder:
        seconds, changes = timed(VideoLibrary(folder).add, path)
    assert changes.added, changes.failed
    return seconds


def indexing(arguments):
    for path in arguments.videos:
        seconds, peak = in_own_process(index_once, path)
        duration_s = Video(path).sample(1).duration_s
        report(path.name, duration_s, "times real time", duration_s / seconds, "peak GB", peak)


def scale(_):
    rng = np.random.default_rng(0)
    vocabulary = [f"word{n}" for n in range(20_000)]
    with TemporaryDirectory() as folder:
        library, store = VideoLibrary(folder), Store(folder)
        for video in range(1000):
            picks = rng.zipf(1.2, (100, 12)) % len(vocabulary)
            texts = [" ".join(vocabulary[n] for n in row) for row in picks]
            segments = [Segment("", 4 * n, 4 * n + 4, text) for n, text in enumerate(texts)]
            vectors = rng.normal(size=(100, 770)) / 770**0.5
            store.put(Entry(f"/{video}.mp4", "", "", 0, "", "", 20, ""), segments, vectors)
        retrieve = library.as_retriever().retrieve
        report("first query, with loading", timed(retrieve, "a dog")[0])
        for label, query in (
            ("no text", "a dog {}"),
            ("the commonest words", "word1 word2 word{}"),
        ):
            times = [timed(retrieve, query.format(n + 3))[0] for n in range(15)]
            report(f"100,000 segments, matching {label}", statistics.median(times), max(times))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run in (retrieval, questions, indexing, scale):
        (command := commands.add_parser(run.__name__)).set_defaults(run=run)
        if run is indexing:
            command.add_argument("videos", type=Path, nargs="+")
        elif run is not scale:
            command.add_argument("folder", type=Path)
            command.add_argument("store", type=Path)
    describe_machine()
    (arguments := parser.parse_args()).run(arguments)
