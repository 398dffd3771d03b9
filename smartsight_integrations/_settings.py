"""The fields that both framework adapters have."""

import asyncio
import os
from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict, Field, SecretStr, field_validator, model_validator

import smartsight
from smartsight import Options
from smartsight.calls import Engine
from smartsight.options import DEFAULT_MODEL, LoadOptions
from smartsight_integrations.remote import RemoteEngine


class LoadedEngines:
    """The engines that an adapter and its copies have loaded, by their settings."""

    def __init__(self) -> None:
        self.by_settings: dict[tuple[Any, ...], Engine] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return LoadedEngines, ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LoadedEngines)


class EngineSettings(Options, LoadOptions):
    """The engine's options as an adapter's fields. The model loads on first use."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    model: str = Field(default=DEFAULT_MODEL, description="a hub id or a folder")
    engine: Engine | None = Field(
        default=None,
        exclude=True,
        description="a ready engine; options set on the adapter override the engine's",
    )
    base_url: str | None = Field(
        default=None, description="the address of `smartsight serve`, whose model then answers"
    )
    api_key: SecretStr | None = Field(
        default=None, exclude=True, repr=False, description="by default SMARTSIGHT_API_KEY"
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
        if self.engine and self.base_url:
            raise ValueError("give engine or base_url, and not both")
        if self.engine:
            fixed = {"model": self.engine.model_name, **self.engine.load_options.model_dump()}
            given = self.model_fields_set
            if clashing := [n for n in fixed if n in given and getattr(self, n) != fixed[n]]:
                raise ValueError(f"engine is already loaded; leave out {', '.join(clashing)}")
            vars(self).update(self.engine.options.model_dump(exclude=given), **fixed)
        return self

    def get_engine(self) -> Engine:
        if engine := self._ready_engine():
            return engine
        settings = self._load_settings()
        # `smartsight.SmartSight` imports PyTorch when it is first named.
        engine = (RemoteEngine if self.base_url else smartsight.SmartSight)(**settings)
        return self.loaded.by_settings.setdefault(tuple(settings.values()), engine)

    async def aget_engine(self) -> Engine:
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
        if self.base_url:
            return self.get_engine().context_tokens
        from smartsight.models.loading import context_tokens_of

        return context_tokens_of(self.model, **self.for_hub())

    def call_options(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        options = self._of(Options)
        if self.base_url or isinstance(
            self.engine, RemoteEngine
        ):  # the server has its own defaults
            chosen = self.chosen_options()
            if chosen >= options.keys():  # a framework's copy passes every field, chosen or not
                chosen = set(Options.parse(options).model_dump(exclude_defaults=True))
            options = {name: options[name] for name in options.keys() & chosen}
        return {**options, **overrides}

    def chosen_options(self) -> set[str]:
        """The names that the caller set, here or on the engine."""
        on_engine = self.engine.options.model_fields_set if self.engine else set()
        return self.model_fields_set | on_engine

    def _ready_engine(self) -> Engine | None:
        return self.engine or self.loaded.by_settings.get(tuple(self._load_settings().values()))

    def _load_settings(self) -> dict[str, Any]:
        if self.base_url:
            key = self.api_key.get_secret_value() if self.api_key else None
            return {"base_url": self.base_url, "api_key": key, **self._of(LoadOptions)}
        return {"model": self.model, **self._of(LoadOptions)}

    def _of(self, group: type[Options | LoadOptions]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in group.model_fields}
