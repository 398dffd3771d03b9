"""An engine that loads where it is first used, which may be in another process."""

import hashlib
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from smartsight.base.files import user_path
from smartsight.engine import SmartSight
from smartsight.errors import InputError
from smartsight.models.loading import canonical_name
from smartsight.options import LoadOptions, Options

Model = str | os.PathLike[str] | SmartSight


class LazyEngine:
    def __init__(self, model: Model, options: Mapping[str, Any] = {}) -> None:
        self._model = model
        answering = dict(options)
        self.load_options = LoadOptions.take(answering)
        if isinstance(model, SmartSight):
            if given := self.load_options.model_fields_set:
                raise InputError(f"The engine is already loaded; leave out {', '.join(given)}.")
            self.load_options = model.load_options
            answering = dict(model.options) | answering
        self.options = Options.parse(answering)
        # Make paths absolute, because a worker can have another working folder.
        self.name = canonical_name(model.model_name if isinstance(model, SmartSight) else model)
        for name in ("calibration", "media_root"):
            if (path := getattr(self.options, name)) is not None:
                setattr(self.options, name, str(user_path(path).absolute()))

    @cached_property
    def engine(self) -> SmartSight:
        if isinstance(self._model, SmartSight):
            return self._model
        return SmartSight(self.name, **dict(self.load_options), **dict(self.options))


def seed_for(row_id: object, options: Options) -> int:
    """Seed by the row's id, so that its answer depends neither on its place nor on its worker."""
    return int.from_bytes(hashlib.sha256(f"{options.seed or 0} {row_id}".encode()).digest()[:4])
