"""Waiting for the hub no longer than is needed. Its client takes minutes to give up."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from smartsight.base.threads import Lock, in_background
from smartsight.errors import LoadError

_WAIT_WITH_A_COPY_S = 3
_WAIT_WITHOUT_A_COPY_S = 10
_REMEMBER_S = 60  # so that a command with several models waits once

# While it loads a model, transformers patches PyTorch for the whole process.
one_load_at_a_time = Lock()
_failed_at: dict[str, float] = {}  # by the hub's address


def load_from_hub[T](
    name: str, options: Mapping[str, Any], load: Callable[[dict[str, Any]], T]
) -> T:
    """Call `load` with `from_pretrained`'s options, and spare it the hub where that is safe.

    Even with every file cached, transformers makes a dozen requests for those that a model might
    have. They are skipped for a commit that has loaded here before and is still the newest.
    """
    options, commit = _ask_hub(name, options)
    if not commit:
        return load(options)
    note = Path(hub.constants.HF_ASSETS_CACHE, "smartsight", "loaded", commit)
    cached = hub.try_to_load_from_cache(name, "config.json", revision=options.get("revision"))
    if note.exists() and isinstance(cached, str) and Path(cached).parent.name == commit:
        with suppress(LoadError):  # files have been deleted since
            return load(options | {"local_files_only": True})
    loaded = load(options)
    with suppress(OSError):  # a read-only cache only loses the saving
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()
    return loaded


def reachable_or_cached(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """`from_pretrained`'s options, with `local_files_only` set if the hub does not answer."""
    return _ask_hub(name, options)[0]


def _ask_hub(name: str, options: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """The options to load with, and the newest commit if the hub named one."""
    if options.get("local_files_only") or hub.is_offline_mode() or Path(name).is_dir():
        return dict(options), ""
    revision = options.get("revision")
    endpoint = hub.constants.ENDPOINT
    try:
        cached = hub.try_to_load_from_cache(name, "config.json", revision=revision)
        url = hub.hf_hub_url(name, "config.json", revision=revision)
    except HFValidationError:  # neither a folder nor a hub id, which loading reports
        return dict(options), ""
    has_copy = isinstance(cached, str)
    if has_copy and time.monotonic() - _failed_at.get(endpoint, -_REMEMBER_S) < _REMEMBER_S:
        return {**options, "local_files_only": True}, ""
    wait_s = _WAIT_WITH_A_COPY_S if has_copy else _WAIT_WITHOUT_A_COPY_S
    commit, cause = _commit_or_why_unreachable(url, options.get("token"), wait_s)
    if not cause:
        return dict(options), commit
    _failed_at[endpoint] = time.monotonic()
    if has_copy:
        return {**options, "local_files_only": True}, ""
    raise LoadError(
        f"Cannot load model {name!r}: it is not in the cache, {hub.constants.HF_HUB_CACHE!r}, and "
        f"the hub cannot be reached ({cause}). Connect once, or give a folder that holds it."
    )


def for_weights(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options for a model's `from_pretrained`, which fetch nothing but its checkpoint."""
    # With PEFT installed, transformers asks the hub for an adapter despite `local_files_only`.
    offline = {"local_files_only": bool(options.get("local_files_only"))}
    return {**options, "adapter_kwargs": offline, "use_kernels": False}


def _commit_or_why_unreachable(url: str, token: str | None, wait_s: float) -> tuple[str, str]:
    # In a thread, because the request's own timeout does not cover looking up the host.
    request = in_background(lambda: hub.get_hf_file_metadata(url, token=token, timeout=wait_s))
    if not wait([request], wait_s).done:
        return "", f"no answer in {wait_s:g} s"
    error = request.exception()
    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        return "", f"status {status}" if status >= 500 or status in (408, 429) else ""
    if error:
        return "", type(error).__name__
    commit = request.result().commit_hash or ""
    return commit if commit.isalnum() else "", ""  # it becomes a file's name
