"""Fixtures for every test.

The folders mirror the source. They are not packages, so no two test files may have the same name.
Those named after a framework are under `integrations`, where they shadow no import.
"""

import os
import runpy
import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from huggingface_hub.constants import HF_HOME

from helpers import clips, long_clips, more_families, tiny
from helpers.colours import ColourEncoder, write_colours
from helpers.plain_text import PlainText
from helpers.reference import Reference
from helpers.server import serving
from smartsight import LoadError, Options, SmartSight
from smartsight.confidence.assess import assess
from smartsight.confidence.profile import Formula, Profile, Term, general
from smartsight.models.auxiliary import AuxiliaryModels
from smartsight.runtime.sampling import Sampler
from smartsight_integrations.remote import RemoteEngine

ROOT = Path(__file__).parent.parent


def pytest_collection_modifyitems(items):
    """A test is run on a server only if it uses the engine, and not the engine's own profile."""

    def is_pointless(item):
        names = set(item.fixturenames)
        is_served = getattr(item, "callspec", None) and item.callspec.params.get("engine_place")
        return is_served == "served" and ("engine" not in names or "profile" in names)

    items[:] = [item for item in items if not is_pointless(item)]


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_cuda") and not torch.cuda.is_available():
        (pytest.fail if os.environ.get("REQUIRE_CUDA") else pytest.skip)("no CUDA device")


@pytest.fixture(scope="session")
def real_text_models():
    """Holding them keeps them loaded from one test to the next."""
    models, options = AuxiliaryModels("cpu", local_files_only=False), Options()
    try:
        models.classifier(options.text_model).result()
        models.entailment(options.entailment_model).result()
    except LoadError as error:
        pytest.skip(f"needs a model from the hub: {error}")
    return models


@pytest.fixture(autouse=True)
def text_models(request, monkeypatch, tmp_path_factory):
    """The real ones for slow tests and those that ask for them, and otherwise a stand-in."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("HF_HOME", HF_HOME)
    if "real_text_models" not in request.fixturenames and not request.node.get_closest_marker(
        "slow"
    ):
        monkeypatch.setattr("smartsight.models.auxiliary.load_classifier", lambda *_: PlainText())


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    builders = tiny.FAMILIES | more_families.FAMILIES

    class SavedOnFirstUse(dict):
        def __missing__(self, name):
            return self.setdefault(name, tiny.save(builders[name], tmp_path_factory.mktemp(name)))

    return SavedOnFirstUse()


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return str(tiny.save_encoder(tmp_path_factory.mktemp("siglip")))


@pytest.fixture
def profile(engine, encoder, tmp_path):
    """Saves a profile for the tiny engine under `selection="auto"`, and gives it as options."""

    def save(rule="support", longest_answer=99, usual_attention=(), settings=(), **weights):
        formulas = {
            kind: Formula(
                base=0, examples=50, terms={n: Term(weight=w, typical=0) for n, w in terms.items()}
            )
            for kind, terms in weights.items()
        }
        path = tmp_path / f"profile-{len(list(tmp_path.iterdir()))}.json"
        Profile(
            model="tiny",
            weights=engine.fingerprint,
            settings=engine.settings.model_copy(update={"selection": "auto", **dict(settings)}),
            encoder=encoder,
            rule=rule,
            compared_tokens=12,
            longest_answer=longest_answer,
            formulas=formulas,
            usual_attention=dict(usual_attention),
        ).save(path)
        return {"calibration": path, "selection": "auto"}

    return save


@pytest.fixture
def says(monkeypatch):
    """Makes the models write these texts: each candidate the next, round and round."""

    real_draw = Sampler.draw

    def script(*texts):
        def draw(self, logits, sequences):
            real_draw(self, logits, sequences)
            tokens = []
            for sequence in sequences:
                text = texts[sequence.index % len(texts)]
                ids = sequence.stream.tokenizer.encode(text, add_special_tokens=False).ids
                tokens.append([*ids, int(self.stop_ids[0])][len(sequence.token_ids)])
            tokens = torch.tensor(tokens)
            return tokens, logits.log_softmax(-1).gather(1, tokens[:, None])[:, 0]

        monkeypatch.setattr(Sampler, "draw", draw)

    return script


@pytest.fixture
def sure(monkeypatch):
    """Gives open answers these confidences in turn, and the last one from then on."""

    def script(*confidences):
        waiting = list(confidences)

        def scripted(trace, profile):
            assessment = assess(trace, profile)
            if trace.kind != "open":
                return assessment
            confidence = waiting.pop(0) if len(waiting) > 1 else waiting[0]
            return replace(assessment, confidence=confidence)

        monkeypatch.setattr("smartsight.pipeline.ask.assess", scripted)

    return script


@pytest.fixture(scope="session", params=tiny.FAMILIES)
def checkpoint(request, checkpoints):
    return checkpoints[request.param]


@pytest.fixture(scope="session")
def reference(checkpoint):
    return Reference(checkpoint)


def as_if_fitted(engine, tmp_path_factory):
    """The path of a profile that has the general formulas, and counts as this engine's own."""
    formulas = {
        kind: f.model_copy(update={"examples": 50}) for kind, f in general().formulas.items()
    }
    check = {"self_check": Term(weight=0.5, typical=0)}
    formulas["choice"] = Formula(base=0, examples=50, terms=formulas["choice"].terms | check)
    update = {"weights": engine.fingerprint, "settings": engine.settings, "formulas": formulas}
    path = tmp_path_factory.mktemp("profile") / "profile.json"
    general().model_copy(update=update).save(path)
    return path


def tiny_engine(folder, selection="tac", **options):
    engine = SmartSight(
        folder,
        device="cpu",
        num_frames=8,
        max_new_tokens=24,
        seed=0,
        selection=selection,
        **options,
    )
    engine.cache.clear()
    return engine


@pytest.fixture
def engine_selection():
    """The paper's method, unless the test is marked with `under_both_selections`."""
    return "tac"


@pytest.fixture
def family_engine(checkpoint, engine_selection):
    """A tiny engine of each family in turn."""
    return tiny_engine(checkpoint, engine_selection)


@pytest.fixture(params=["here", "served"])
def engine_place(request):
    return request.param


@pytest.fixture
def engine(checkpoints, engine_selection, request):
    """One tiny engine, for what does not depend on the family. See `here_and_on_a_server`."""
    engine = tiny_engine(checkpoints["qwen"], engine_selection)
    callspec = getattr(request.node, "callspec", None)
    if not callspec or callspec.params.get("engine_place") != "served":
        return engine
    address = request.getfixturevalue("serve")(engine)
    return RemoteEngine(address, **engine.options.model_dump(exclude_unset=True))


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return clips.write(tmp_path_factory.mktemp("clip") / "clip.avi", clips.scenes())


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def serve():
    """Starts `smartsight serve` on an engine, and gives its address."""
    from helpers.serving import served

    with ExitStack() as stack:
        yield lambda engine, **settings: stack.enter_context(served(engine, **settings))


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    paths = shutil.which("chromium"), shutil.which("chromedriver")
    if not all(paths):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = paths[0]
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync" + " no-sandbox" * (os.geteuid() == 0)
    for flag in flags.split():
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(paths[1])) as driver:
        yield driver


@pytest.fixture
def colours(monkeypatch):
    """Puts an encoder that knows three colours in SigLIP's place."""
    encoder = ColourEncoder()
    monkeypatch.setattr("smartsight.models.auxiliary.load_encoder", lambda *_: encoder)
    return encoder


@pytest.fixture
def seeing(checkpoints, colours, real_text_models, monkeypatch, tmp_path_factory):
    """A tiny engine with default options, which understands questions and sees white flashes."""
    long_clips.see_flashes(monkeypatch)
    plain = tiny_engine(checkpoints["smolvlm"], selection="auto")
    return tiny_engine(
        checkpoints["smolvlm"], "auto", calibration=as_if_fitted(plain, tmp_path_factory)
    )


@pytest.fixture
def talk(tmp_path):
    """Three minutes of a room, with subtitles."""
    lines = {
        5: "Welcome to the annual meeting.",
        60: "The factory will move to Denmark.",
        64: "It opens in the autumn.",
        150: "We sold nine hundred bicycles last year.",
    }
    return long_clips.write_subtitles(long_clips.write_room(tmp_path / "talk.avi", 180), lines)


@pytest.fixture
def videos(tmp_path):
    """A folder with red then green in one video, and blue with subtitles in another."""
    (folder := tmp_path / "videos" / "more").mkdir(parents=True)
    write_colours(folder.parent / "two.avi", red=3, green=4)
    write_colours(folder / "sea.avi", blue=5)
    (folder / "sea.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nThe password is tulip.\n")
    return folder.parent


@pytest.fixture(scope="session")
def ball_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("ball") / "clip.mp4"
    runpy.run_path(ROOT / "examples/make_clip.py")["write_clip"](path)
    return path
