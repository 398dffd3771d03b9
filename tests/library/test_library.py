"""The library's store: adding, searching, and what happens to its files."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from conftest import ROOT
from helpers.colours import write_colours
from smartsight import InputError, Library, StoreError, Video, VideoError
from smartsight.confidence.gate import NOT_FOUND
from smartsight.library.store import Entry, Store
from smartsight.timeline.segments import Segment
from smartsight_integrations.cli import main


@pytest.fixture
def library(tmp_path, videos, colours):
    library = Library(tmp_path / "store")
    library.add(videos)
    colours.pictures_seen = 0
    return library


def top(library, query):
    segment = library.search(query)[0].segment
    return Path(segment.file_path).name, segment.start_s, segment.end_s


def names(paths):
    return sorted(Path(path).name for path in paths)


def test_frames_and_text_are_both_searched_after_reopening(library, tmp_path):
    library = Library(tmp_path / "store")
    assert top(library, "something green") == ("two.avi", 3, 7)
    assert top(library, "something red") == ("two.avi", 0, 3)
    assert top(library, "What are the passwords?") == ("sea.avi", 0, 5)
    assert library.search("a horse")[0].relevance < 0.1 < 0.9 < library.search("red")[0].relevance


@pytest.mark.parametrize(
    "query", ['"', "tulip OR", "NEAR(a b) *", "'; DROP TABLE said; --", "\ud800"]
)
def test_a_query_is_text(library, query):
    assert len(library.search(query)) == 3


def test_one_scene_does_not_fill_every_place(tmp_path, colours):
    library = Library(tmp_path, max_segment_s=2)
    library.add(
        [write_colours(tmp_path / "a.avi", red=8), write_colours(tmp_path / "b.avi", blue=2)]
    )
    for spread, wanted in ((True, ["a.avi", "b.avi"]), (False, ["a.avi", "a.avi"])):
        assert names(h.segment.file_path for h in library.search("red", 2, spread=spread)) == wanted


def test_adding_again_embeds_only_what_changed(library, videos, colours):
    (videos / "two.avi").touch()
    assert (len(library.add(videos).unchanged), colours.pictures_seen) == (2, 0)
    before = (videos / "two.avi").stat()
    write_colours(videos / "two.avi", green=3, red=4)  # the same size, and then the same time
    os.utime(videos / "two.avi", ns=(before.st_atime_ns, before.st_mtime_ns))
    changes = library.add(videos)
    assert (names(changes.added), names(changes.unchanged)) == (["two.avi"], ["sea.avi"])
    assert (top(library, "green"), len(library.search("green", 9))) == (("two.avi", 0, 3), 3)


def test_new_subtitles_replace_the_old_ones(library, videos):
    (videos / "more/sea.srt").write_text("00:00:01,000 --> 00:00:02,000\nNow it is a daisy.")
    assert names(library.add(videos).added) == ["sea.avi"]
    assert library.search("tulip")[0].relevance < 0.1 < library.search("daisy")[0].relevance


def test_only_files_gone_from_the_added_folder_are_dropped(library, videos):
    (videos / "two.avi").unlink()
    assert library.add(videos / "more").removed == []
    assert names(library.add(videos).removed) == ["two.avi"]
    shutil.rmtree(videos)
    with pytest.raises(InputError, match="no file or folder"):
        library.add(videos)
    assert names(library.videos()) == names(library.remove(videos)) == ["sea.avi"]
    assert library.search("blue") == []


def test_bad_files_are_reported_and_the_rest_go_on(library, videos):
    (videos / "two.avi").write_text("It was a video.")
    (videos / "._two.avi").write_text("macOS leaves these.")
    (videos / "more/sea.srt").write_text("1\n00:0x --> 00:02\nBroken.")
    write_colours(videos / "zebra.AVI", red=2)
    changes = library.add(videos)
    assert names(changes.failed) == ["sea.srt", "two.avi"]
    assert "line 2" in changes.failed[str(videos / "more/sea.srt")]
    assert (again := library.add(videos)).failed == changes.failed
    assert again.added == []
    assert names(library.videos()) == ["sea.avi", "zebra.AVI"]


def test_a_moved_video_says_how_to_find_it_and_is_not_embedded_again(
    library, videos, colours, engine
):
    moved = videos.rename(videos.with_name("elsewhere"))
    with pytest.raises(VideoError, match=r"two.avi' has moved.*library\.add"):
        library.ask("What is red here?", engine)
    assert (len(library.add(moved).moved), colours.pictures_seen) == (2, 0)
    assert library.videos() == [str(moved / "more/sea.avi"), str(moved / "two.avi")]
    assert library.ask("What is red here?", engine).source.segment.file_path == str(
        moved / "two.avi"
    )


def test_a_replaced_video_is_never_answered_from(library, videos, engine):
    write_colours(videos / "two.avi", blue=7)
    with pytest.raises(VideoError, match="has changed since it was indexed"):
        library.ask("What is red here?", engine)


@pytest.fixture
def usb(tmp_path, monkeypatch):
    """A folder whose contents report another device than the store's, always the same one."""
    mount_point, real = tmp_path / "media/usb", Path.stat

    def stat(path, **options):
        found = real(path, **options)
        if not path.is_relative_to(mount_point):
            return found
        fields = {name: getattr(found, name) for name in dir(found) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_dev": found.st_dev + 1})

    mount_point.mkdir(parents=True)
    monkeypatch.setattr(Path, "stat", stat)
    monkeypatch.setattr("smartsight.media.identity.SETTLED_NS", 0)
    return mount_point


@pytest.mark.parametrize("added", ["media", "media/usb"])
def test_a_disk_that_takes_anothers_number_does_not_delete_its_videos(
    tmp_path, usb, colours, added
):
    library = Library(tmp_path / "store")
    write_colours(usb / "a.avi", red=2)
    write_colours(usb / "both.avi", blue=2)
    library.add(tmp_path / added)
    unplugged = usb.rename(tmp_path / "unplugged")
    usb.mkdir()
    write_colours(usb / "b.avi", green=3)
    shutil.copy(unplugged / "both.avi", usb)
    for _ in range(2):
        assert names(library.add(tmp_path / added).failed) == ["a.avi"]
    assert names(library.videos()) == ["a.avi", "b.avi", "both.avi"]
    assert names(library.add(tmp_path / added, prune=True).removed) == ["a.avi"]


def test_a_video_deleted_from_a_disk_that_is_still_there_is_dropped(tmp_path, usb, colours):
    library = Library(tmp_path / "store")
    library.add([write_colours(usb / "a.avi", red=2), write_colours(usb / "b.avi", green=3)])
    (usb / "a.avi").unlink()
    assert names(library.add(usb).removed) == ["a.avi"]


def test_whatever_one_file_raises_the_others_are_indexed(tmp_path, videos, colours, monkeypatch):
    def pictures(pixels, real=colours.pictures):
        return real(pixels) if pixels[0][0, 0, 2] > 100 else 1 / 0

    monkeypatch.setattr(colours, "pictures", pictures)
    changes = Library(tmp_path / "store").add(videos)
    assert names(changes.added) == ["sea.avi"]
    assert "two.avi': ZeroDivisionError" in changes.failed[str(videos / "two.avi")]


def test_skipped_files_are_counted_and_named(library, videos):
    for name in ("talk.mp3", "talk.srt", "more/sea.de.srt"):
        (videos / name).write_text("00:00:01,000 --> 00:00:02,000\nHello.")
    (videos / "two.srt").write_text("00:20:01,000 --> 00:20:02,000\nOf another video.")
    changes = library.add(videos)
    assert names(changes.skipped) == ["sea.de.srt", "talk.mp3", "talk.srt", "two.srt"]
    assert "past the end" in changes.skipped[str(videos / "two.srt")]
    assert str(changes).endswith("0 failed, 4 skipped")


SAID = [
    "Our new feature ships today",
    "Will joined the team in May",
    "Je vais à l'école demain",
    "我的小猫很可爱",
    "집에 가요",
    "आज दाल बनाते हैं",
    "Mr O'Connor signed it",
    "ฉันรักแมวมาก",
    "Happy new year",
    "What is the time?",
]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("feature", 0),
        ("Where do they discuss the new feature?", 0),
        ("Will", 1),
        ("May", 1),
        ("When did Will join?", 1),
        ("école", 2),
        ("ECOLE", 2),
        ("猫", 3),
        ("집", 4),
        ("दाल", 5),
        ("O\u2019Connor", 6),
        ("แมว", 7),
        ("दिल", None),
        ("O'Brien", None),
        ("What is the password?", None),
    ],
)
def test_text_search_finds_words_and_not_their_lookalikes(tmp_path, colours, query, found):
    segments = [Segment("", 30 * n, 30 * n + 1, text) for n, text in enumerate(SAID)]
    vectors = np.tile(np.float32([1, 0, 0, 0, 0, 0]), (len(SAID), 1))
    Store(tmp_path).put(Entry("/a.avi", "", "", 0, "", "", 20, ""), segments, vectors)
    relevant = [hit.segment.text for hit in Library(tmp_path).search(query) if hit.relevance >= 0.3]
    assert relevant == ([] if found is None else [SAID[found]])


def test_only_a_store_with_a_mirror_remembers_what_it_dropped(library, videos, tmp_path):
    library.remove(videos)
    assert Store(tmp_path / "store").dropped() == []


def test_an_option_that_is_left_out_stays_as_it_was(library, videos, tmp_path):
    steps = {"speech": True, "speech_model": "custom"}, {"max_segment_s": 2}, {"speech": True}, {}
    added = [names(Library(tmp_path / "store", **options).add(videos).added) for options in steps]
    assert added == [["two.avi"], ["sea.avi", "two.avi"], [], []]  # sea.avi has subtitles
    entries = Store(tmp_path / "store").entries()
    assert {(e.max_segment_s, e.speech_model) for e in entries} == {
        (2, "custom"),
        (2, "openai/whisper-base"),
    }


def test_linked_folders_are_followed_once(library, videos, tmp_path):
    (tmp_path / "far").mkdir()
    write_colours(tmp_path / "far/new.avi", red=2)
    (videos / "link").symlink_to(tmp_path / "far")
    (videos / "more/loop").symlink_to(videos)
    assert str(library.add(videos)).startswith("1 added, 2 unchanged, 0 moved")
    assert names(library.remove(videos / "link")) == ["new.avi"]


def test_a_mistyped_path_does_not_stop_the_others(library, videos, tmp_path):
    changes = library.add([videos / "typo.mp4", write_colours(tmp_path / "new.avi", red=2)])
    assert (names(changes.failed), names(changes.added)) == (["typo.mp4"], ["new.avi"])


def test_a_url_is_refused_without_showing_its_secrets(library):
    with pytest.raises(VideoError, match=r"video at https://host: this takes local"):
        library.add("https://user:secret@host/a.mp4?key=secret")


def test_a_narrow_filter_and_a_common_word_in_a_large_library(tmp_path, colours):
    library, store = Library(tmp_path), Store(tmp_path)
    segments = [Segment("", n, n + 1, f"man {n}" if n % 9 else "other") for n in range(600)]
    vectors = np.tile(np.float32([1, 0, 0, 0, 0, 0]), (600, 1))
    store.put(Entry("/a.avi", "", "", 0, "", "", 20, ""), segments, vectors)
    store.put(Entry("/b.avi", "", "", 0, "", "", 20, ""), segments[:1], -vectors[:1])
    assert len(library.search("red", where=lambda segment: segment.file_path == "/b.avi")) == 1
    assert library.search("What is the man doing?")[0].relevance < 0.1


def test_a_copy_of_the_encoder_is_accepted_and_other_weights_are_not(library, tmp_path, colours):
    assert Library(tmp_path / "store", encoder="moved/copy").search("red")
    colours.fingerprint = "fine-tuned"
    with pytest.raises(StoreError, match=r"embedded with 'moved/copy', not 'other/model'"):
        Library(tmp_path / "store", encoder="other/model")
    with pytest.raises(StoreError, match="weights"):
        library.search("red")


def test_a_store_of_a_later_format_is_refused(library, tmp_path):
    Store(tmp_path / "store").set_facts(format="2")
    with pytest.raises(StoreError, match="has format 2, and this release reads 1"):
        Library(tmp_path / "store")


def test_a_file_that_is_no_store_is_refused(tmp_path):
    (tmp_path / "library.sqlite").write_text("Something else. " * 9)
    with pytest.raises(StoreError, match="not a database"):
        Library(tmp_path)


def test_a_store_of_format_1_opens(tmp_path, colours):
    with closing(sqlite3.connect(tmp_path / "library.sqlite")) as database:
        database.executescript((ROOT / "tests/formats/library-1.sql").read_text())
    library = Library(tmp_path)
    assert (top(library, "green"), top(library, "tulip")) == (("two.avi", 3, 7), ("sea.avi", 0, 5))
    assert Store(tmp_path).term_counts(["the"]) == ({"the": 1}, 1)  # its terms are made again


def test_a_store_of_format_1_gains_the_new_fields_when_added_to(tmp_path, videos, colours):
    (store := tmp_path / "store").mkdir()
    with closing(sqlite3.connect(store / "library.sqlite")) as database:
        database.executescript((ROOT / "tests/formats/library-1.sql").read_text("utf-8"))
        for name in ("two.avi", "more/sea.avi"):
            path, digest = os.fsencode(videos / name), Video(videos / name).content_digest()
            fields = path, digest, (videos / name).stat().st_size, f"%{Path(name).name}"
            change = (
                "UPDATE videos SET path = ?, digest = ?, size = ? WHERE CAST(path AS TEXT) LIKE ?"
            )
            assert database.execute(change, fields).rowcount == 1
        database.commit()
    library = Library(store)
    assert [entry.text_model for entry in Store(store).entries()] == ["", ""]
    assert [len(library.add(videos).added) for _ in range(2)] == [2, 0]
    assert all(entry.speech_model and entry.screen_text for entry in Store(store).entries())
    assert len(Store(store).all_meanings(library.options.text_model)[0]) == 1


def test_a_full_disk_is_named_and_loses_nothing(library, videos, monkeypatch):
    def small(*arguments, real=sqlite3.connect, **keywords):
        (database := real(*arguments, **keywords)).execute("PRAGMA max_page_count = 1")
        return database

    write_colours(videos / "long.avi", red=2)
    (videos / "long.srt").write_text("00:00:00,000 --> 00:00:01,000\n" + "word " * 9000)
    monkeypatch.setattr(sqlite3, "connect", small)
    with pytest.raises(StoreError, match="disk is full"):
        library.add(videos)
    assert names(library.videos()) == ["sea.avi", "two.avi"]


def test_a_kill_in_mid_write_loses_no_finished_video(tmp_path, videos, encoder):
    code = """
import os, sys
from smartsight.library import library, store
store.terms = lambda text: os.kill(os.getpid(), 9)  # inside the second video's transaction
library.Library(sys.argv[1], encoder=sys.argv[2]).add(sys.argv[3])
"""
    killed = subprocess.run([sys.executable, "-c", code, tmp_path, encoder, videos])
    assert killed.returncode == -signal.SIGKILL
    library = Library(tmp_path)
    assert names(library.videos()) == ["two.avi"]
    assert names(library.add(videos).added) == ["sea.avi"]
    assert len(library.search("anything")) == 3


@pytest.fixture
def run(tmp_path, colours, capsys):
    """Runs a command on the library's store, and gives its status, output and errors."""

    def command(*arguments):
        status = main([*map(str, arguments), "--store", str(tmp_path / "store")])
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def model_flags(checkpoints):
    return "--model", checkpoints["qwen"], "--max-new-tokens", 4


def test_search_without_a_store_says_to_index(run):
    status, _, err = run("search", "red")
    assert status == 1
    assert "Run smartsight index" in err


def test_index_reports_its_progress_and_its_failures(run, videos):
    (videos / "bad.mp4").touch()
    status, out, err = run("index", videos)
    assert (status, out) == (1, "2 added, 0 unchanged, 0 moved, 0 removed, 1 failed\n")
    assert "Indexing: 3/3" in err
    assert "bad.mp4': it is empty" in err


def test_search_prints_lines_or_json(run, videos):
    run("index", videos)
    assert "two.avi, 0:03.0 to 0:07.0" in run("search", "green")[1].splitlines()[0]
    assert json.loads(run("search", "tulip", "--json", "--count", 1)[1])["text"].endswith("tulip.")


def test_ask_names_its_source_and_writes_a_report(run, library, videos, model_flags, tmp_path):
    report = tmp_path / "why.html"
    status, out, _ = run("ask", "What is green here?", *model_flags, "--report", report)
    assert status == 0
    assert f"Source: {videos / 'two.avi'}, 0:03.0 to 0:07.0" in out
    assert "What is green here?" in report.read_text("utf-8")


def test_ask_loads_no_model_if_nothing_is_relevant(run, library):
    assert run("ask", "Is there a horse?", "--model", "not loaded")[:2] == (3, f"{NOT_FOUND}\n")


def test_ask_exits_with_3_for_a_rejected_answer(run, library, model_flags):
    status, out, _ = run("ask", "What is red here?", *model_flags, "--min-confidence", 1, "--json")
    assert status == 3
    assert json.loads(out)["accepted"] is False
