"""Closing an engine, a library or an adapter frees the models that it loaded."""

import asyncio
import shutil
import threading
import weakref

import pytest

from helpers import clips
from smartsight import CancelledError, InputError, Library, Profile, SmartSight, SmartSightError
from smartsight.models import auxiliary, loading
from smartsight_integrations.langchain import ChatSmartSight
from smartsight_integrations.llama_index import SmartSightLLM, VideoLibrary

OPTIONS = {"device": "cpu", "max_new_tokens": 4, "num_frames": 2}
CALLS = {
    "ask": lambda engine, clip: engine.ask(clip, "What?"),
    "aask": lambda engine, clip: asyncio.run(engine.aask(clip, "What?")),
    "verify": lambda engine, clip: engine.verify(clip, "It moves."),
    "stream": lambda engine, clip: list(engine.stream(clips.turn(clip))),
    "chat_many": lambda engine, clip: engine.chat_many([clips.turn(clip)]),
    "count_tokens": lambda engine, clip: engine.count_tokens(clips.turn(clip)),
    "tokenize": lambda engine, _: engine.tokenize("Hello."),
}
ADAPTERS = {
    "LangChain": (ChatSmartSight, lambda model: model.invoke("Hello.")),
    "LlamaIndex": (SmartSightLLM, lambda llm: llm.complete("Hello.")),
}


@pytest.fixture
def folder(checkpoints, tmp_path):
    """A checkpoint that no other test's engine shares."""
    return shutil.copytree(checkpoints["qwen"], tmp_path / "model")


@pytest.fixture
def encoder_folder(encoder, tmp_path):
    return str(shutil.copytree(encoder, tmp_path / "encoder"))


@pytest.fixture
def alive(monkeypatch):
    """Gives, for each model that has been loaded, whether it is still in memory."""
    references, load, load_encoder = [], loading.load, auxiliary.load_encoder

    def watched_load(*arguments):
        model = load(*arguments)
        references.append(weakref.ref(model.network))
        return model

    def watched_load_encoder(*arguments):
        model = load_encoder(*arguments)
        references.append(weakref.ref(model))
        return model

    monkeypatch.setattr(loading, "load", watched_load)
    monkeypatch.setattr(auxiliary, "load_encoder", watched_load_encoder)
    return lambda: [reference() is not None for reference in references]


@pytest.mark.parametrize("call", ["ask", "aask", "stream"])
def test_leaving_an_engines_block_frees_its_model_though_the_answer_is_kept(
    folder, clip, alive, call
):
    with SmartSight(folder, **OPTIONS) as engine:
        kept = CALLS[call](engine, clip)
        assert alive() == [True]
    assert kept
    assert alive() == [False]


@pytest.mark.parametrize("call", ["ask", "aask", "stream", "chat_many"])
@pytest.mark.parametrize("failure", ["rejected", "timed out", "missing video"])
def test_an_error_that_is_kept_does_not_keep_the_model(folder, clip, alive, call, failure):
    options = {"rejected": {"min_confidence": 1}, "timed out": {"timeout_s": 1e-9}}.get(failure, {})
    video = clip.with_name("missing.avi") if failure == "missing video" else clip
    with SmartSight(folder, **OPTIONS, **options) as engine, pytest.raises(SmartSightError) as kept:
        CALLS[call](engine, video)
    assert kept.value.__traceback__
    assert alive() == [False]


@pytest.mark.parametrize("stage", ["encoding", "prefilling", "sampling", "finishing"])
def test_a_cancelled_calls_error_does_not_keep_the_model(folder, clip, alive, stage):
    cancel = threading.Event()

    def cancel_at_the_stage(progress):
        if progress.stage == stage:
            cancel.set()

    options = {"max_new_tokens": 24, "selection": "tac", "vav_ratio": 1e6, "vav_window": 2}
    with SmartSight(folder, **OPTIONS) as engine, pytest.raises(CancelledError) as kept:
        engine.ask(clip, "What?", cancel=cancel, on_progress=cancel_at_the_stage, seed=0, **options)
    assert kept.value.__traceback__
    assert alive() == [False]


def test_closing_an_engine_frees_its_second_model(folder, clip, profile, encoder_folder, alive):
    options = profile(claim={"image_text": 1})
    fitted = Profile.load(options["calibration"]).model_copy(update={"encoder": encoder_folder})
    fitted.save(options["calibration"])
    engine = SmartSight(folder, **OPTIONS, **options)
    engine.verify(clip, "It moves.")
    assert alive()[-2:] == [True, True]
    engine.close()
    assert alive()[-2:] == [False, False]


def test_a_shared_model_is_freed_with_its_last_engine(folder, clip, alive):
    first, second = SmartSight(folder, **OPTIONS), SmartSight(folder, **OPTIONS)
    first.close()
    first.close()
    assert second.ask(clip, "What?").token_ids
    second.close()
    assert alive() == [False]


@pytest.mark.parametrize("call", CALLS)
def test_a_closed_engine_refuses_every_call(engine, clip, call):
    engine.close()
    with pytest.raises(InputError, match="closed"):
        CALLS[call](engine, clip)


def test_a_library_frees_its_encoder_and_loads_it_again_if_asked(
    tmp_path, videos, encoder_folder, alive
):
    with Library(tmp_path / "store", encoder=encoder_folder) as library:
        library.add(videos)
        hits = library.search("red")
        assert alive() == [True]
    assert alive() == [False]
    assert library.search("red") == hits


@pytest.mark.parametrize("name", ADAPTERS)
def test_an_adapter_frees_the_model_that_it_loaded(folder, alive, name):
    adapter_class, call = ADAPTERS[name]
    with adapter_class(model=folder, **OPTIONS) as adapter:
        call(adapter)
        assert alive() == [True]
    assert alive() == [False]


@pytest.mark.parametrize("name", ADAPTERS)
def test_an_adapter_leaves_an_engine_that_it_was_given_open(engine, clip, name):
    adapter_class, call = ADAPTERS[name]
    with adapter_class(engine=engine) as adapter:
        call(adapter)
    assert engine.ask(clip, "What?").token_ids


def test_a_video_library_frees_both_its_models(tmp_path, videos, folder, encoder_folder, alive):
    llm = SmartSightLLM(model=folder, **OPTIONS)
    with VideoLibrary(tmp_path / "store", llm=llm, encoder=encoder_folder) as library:
        library.add(videos)
        library.as_query_engine(min_relevance=0).query("What is red?")
        assert alive() == [True, True]
    assert alive() == [False, False]
