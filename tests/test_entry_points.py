"""Every kind of video file goes through every way into the library."""

import io
import json
import shutil

import av
import numpy as np
import PIL.Image
import pillow_heif
import pytest

from helpers import clips, video_variants
from smartsight import Image, Library, Video, VideoError, run_batch
from smartsight_integrations.cli import main
from smartsight_integrations.llama_index import VideoEmbedding, VideoReader

PLAYABLE = [variant.name for variant in video_variants.variants()]
QUICK = {"num_frames": 2, "num_candidates": 2, "max_new_tokens": 2}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    video_variants.build(folder := tmp_path_factory.mktemp("variants"))
    return folder


@pytest.mark.parametrize("name", PLAYABLE)
def test_ask_verify_and_the_report(engine, corpus, name, profile):
    options = profile(claim={"image_text": 1}) | QUICK
    assert 0 < engine.verify(corpus / name, "It moves.", **options) < 1
    page = engine.ask(corpus / name, "What?", **options).to_html()
    assert "data:image/jpeg" in page


@pytest.mark.parametrize("name", PLAYABLE)
def test_the_reader_and_the_embedding(corpus, encoder, name):
    nodes = VideoEmbedding(model_name=encoder)(VideoReader().load_data(corpus / name))
    duration_s = Video(corpus / name).sample(1).duration_s
    assert nodes[-1].metadata["end_s"] == pytest.approx(duration_s, abs=1e-5)
    assert np.linalg.norm(nodes[0].embedding) == pytest.approx(1, abs=1e-5)


def test_indexing_accounts_for_every_file(corpus, encoder, tmp_path):
    changes = Library(tmp_path, encoder=encoder).add(corpus)
    assert {str(corpus / name) for name in PLAYABLE} <= {*changes.added, *changes.moved}
    named = {*changes.added, *changes.moved, *changes.failed, *changes.skipped}
    assert named == {str(path) for path in corpus.rglob("*") if path.is_file()}


def test_a_batch(engine, corpus, tmp_path):
    rows = [{"id": name, "video": corpus / name, "question": "What?"} for name in PLAYABLE]
    results = run_batch(rows, tmp_path / "out.jsonl", engine, **QUICK)
    assert [result for result in results if "error" in result] == []


@pytest.mark.parametrize("share", [0.35, 0.5, 0.62, 0.77, 0.9, 0.999])
def test_a_fragmented_mp4_that_was_cut_reads_as_far_as_it_is_whole(tmp_path, encoder, share):
    whole = io.BytesIO()
    with av.open(whole, "w", "mp4", {"movflags": "frag_keyframe+empty_moov"}) as output:
        stream = output.add_stream("libx264", 10, {"g": "20"}, width=112, height=84)
        for frame in clips.scenes([1] * 80):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        output.mux(stream.encode(None))
    (path := tmp_path / "cut.mp4").write_bytes(whole.getvalue()[: int(share * whole.tell())])
    frames, wanted = Video(path).sample(99), Video(whole).sample(99)
    assert frames.duration_s == pytest.approx(8 * share, abs=1)
    shown = [wanted.times_s.index(time_s) for time_s in frames.times_s]
    assert np.array_equal(frames.pixels, wanted.pixels[shown])
    assert Library(tmp_path, encoder=encoder).add(path).added == [str(path)]


@pytest.mark.parametrize("ending", ["avif", "heic"])
def test_stills_from_phones_are_upright(tmp_path, ending):
    pillow_heif.register_heif_opener()
    stored = np.zeros((64, 96, 3), np.uint8)
    stored[:, :48] = 255
    exif = PIL.Image.Exif()
    exif[PIL.ExifTags.Base.Orientation] = 6  # a quarter turn clockwise
    PIL.Image.fromarray(stored).save(path := tmp_path / f"a.{ending}", exif=exif.tobytes())
    assert Image(path).pixels.mean((1, 2))[[10, 85]] == pytest.approx([255, 0], abs=10)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(VideoError, match=ending):
        _ = Image(path).pixels


@pytest.fixture
def frame_paths(tmp_path):
    (tmp_path / "frames").mkdir()
    paths = [tmp_path / f"frames/{number}.png" for number in range(8)]
    for path, frame in zip(paths, clips.scenes(), strict=True):
        PIL.Image.fromarray(frame).save(path)
    return paths


def test_a_list_of_frame_paths_is_a_video(engine, frame_paths):
    given = [frame_paths[0].as_uri(), str(frame_paths[1]), *frame_paths[2:]]
    wanted = engine.ask(Video(clips.scenes(), fps=2), "What?")
    assert engine.ask(Video(given, fps=2), "What?").metadata() == wanted.metadata()


def test_frame_paths_keep_to_the_media_root(engine, frame_paths, tmp_path):
    outside = shutil.copy(frame_paths[0], tmp_path)
    with pytest.raises(VideoError, match="outside media_root"):
        engine.ask([*frame_paths, outside], "What?", media_root=tmp_path / "frames")


def test_a_bad_frame_is_named(frame_paths):
    PIL.Image.new("RGB", (9, 9)).save(frame_paths[1])
    with pytest.raises(VideoError, match="different sizes"):
        Video(frame_paths).sample(8)
    frame_paths[0].unlink()
    with pytest.raises(VideoError, match=r"0\.png': No such file"):
        Video(frame_paths).sample(8)


def test_a_tilde_means_home_in_every_path(checkpoints, encoder, clip, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, home / "a.avi")
    (home / "model").symlink_to(checkpoints["qwen"])
    (home / "siglip").symlink_to(encoder)
    row = {"id": 1, "video": "a.avi", "claim": "It moves.", "question": "What?", "answer": True}
    (home / "rows.jsonl").write_text(json.dumps(row))
    model = "--model ~/model --max-new-tokens 2 --media-root ~ --quiet"
    for command in (
        f"ask ~/a.avi What? --report ~/why.html {model}",
        f"batch ~/rows.jsonl --out ~/out.jsonl {model}",
        f"eval ~/rows.jsonl --out ~/results {model}",
        "index ~/a.avi --store ~/store --encoder ~/siglip",
        "search red --store ~/store",
    ):
        assert main(command.split()) == 0, command
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert (home / "results/plot.png").exists()
