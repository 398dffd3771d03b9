"""When a load may skip the hub."""

import huggingface_hub
import pytest

from smartsight import LoadError
from smartsight.models.hub import load_from_hub

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def publish(server, tmp_path, monkeypatch):
    """Caches the old commit of a model, and lets a test say which one the hub has."""
    repository = tmp_path / "models--acme--model"
    (repository / "snapshots" / OLD).mkdir(parents=True)
    (repository / "snapshots" / OLD / "config.json").write_text("{}")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(OLD)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: f"{server.url}/config.json")
    monkeypatch.setattr(huggingface_hub, "is_offline_mode", lambda: False)

    def set_commit(commit):
        server.otherwise = 200, {"X-Repo-Commit": commit, "ETag": '"1"'}, b"{}"

    set_commit(OLD)
    return set_commit


def is_local(load=lambda options: None):
    def recording(options):
        load(options)
        return bool(options.get("local_files_only"))

    return load_from_hub("acme/model", {"token": False}, recording)


def test_a_commit_that_has_loaded_before_needs_no_more_requests(publish):
    assert [is_local(), is_local()] == [False, True]


def test_a_newer_commit_is_fetched(publish):
    is_local()
    publish(NEW)
    assert not is_local()


def test_files_that_were_deleted_are_fetched_again(publish):
    def needs_the_hub(options):
        if options.get("local_files_only"):
            raise LoadError("A file is missing.")

    is_local()
    assert not is_local(needs_the_hub)
