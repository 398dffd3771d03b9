"""The fields that both framework adapters have."""

import asyncio
import os
from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict, Field, SecretStr, field_validator, model_validator

from smartsight import Options, SmartSight
from smartsight.models.loading import context_tokens_of
from smartsight.options import DEFAULT_MODEL, LoadOptions


class LoadedEngines:
    """The engines that an adapter and its copies have loaded, by their settings."""

    def __init__(self) -> None:
        self.by_settings: dict[tuple[Any, ...], SmartSight] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return LoadedEngines, ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LoadedEngines)


class EngineSettings(Options, LoadOptions):
    """The engine's options as an adapter's fields. The model loads on first use."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    model: str = Field(default=DEFAULT_MODEL, description="a hub id or a folder")
    engine: SmartSight | None = Field(
        default=None,
        exclude=True,
        description="a ready engine; options set on the adapter override the engine's",
    )
    token: SecretStr | None = Field(default=None, exclude=True, description="for a private model")
    # This is a field because frameworks copy an adapter for each call by its fields alone.
    loaded: LoadedEngines = Field(default_factory=LoadedEngines, exclude=True, repr=False)

    @field_validator("model", mode="before")
    @classmethod
    def _accept_model_paths(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @model_validator(mode="after")
    def _take_engine_settings(self) -> Self:
        if self.engine:
            fixed = {"model": self.engine.model_name, **self.engine.load_options.model_dump()}
            given = self.model_fields_set
            if clashing := [n for n in fixed if n in given and getattr(self, n) != fixed[n]]:
                raise ValueError(f"engine is already loaded; leave out {', '.join(clashing)}")
            vars(self).update(self.engine.options.model_dump(exclude=given), **fixed)
        return self

    def get_engine(self) -> SmartSight:
        if engine := self._ready_engine():
            return engine
        settings = self._load_settings()
        return self.loaded.by_settings.setdefault(tuple(settings.values()), SmartSight(**settings))

    async def aget_engine(self) -> SmartSight:
        return self._ready_engine() or await asyncio.to_thread(self.get_engine)

    def close(self) -> None:
        """Free the model that the adapter loaded. A later call loads it again.

        An `engine` that was passed in stays open, for its owner to close.
        """
        while self.loaded.by_settings:
            self.loaded.by_settings.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def context_tokens(self) -> int:
        """Frameworks ask on the event loop, so this does not load the model."""
        if self.engine:
            return self.engine.context_tokens
        return context_tokens_of(self.model, **self.for_hub())

    def call_options(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return {**self._of(Options), **overrides}

    def chosen_options(self) -> set[str]:
        """The names that the caller set, here or on the engine."""
        on_engine = self.engine.options.model_fields_set if self.engine else set()
        return self.model_fields_set | on_engine

    def _ready_engine(self) -> SmartSight | None:
        return self.engine or self.loaded.by_settings.get(tuple(self._load_settings().values()))

    def _load_settings(self) -> dict[str, Any]:
        return {"model": self.model, **self._of(LoadOptions)}

    def _of(self, group: type[Options | LoadOptions]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in group.model_fields}
