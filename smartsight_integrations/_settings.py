"""The fields that both framework adapters have."""

import asyncio
import os
from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict, Field, PrivateAttr, field_validator, model_validator

from smartsight import Options, SmartSight
from smartsight.options import DEFAULT_MODEL, LoadOptions


class EngineSettings(Options, LoadOptions):
    """The engine's options as an adapter's fields. The model loads on first use."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    model: str = Field(default=DEFAULT_MODEL, description="a hub id or a folder")
    engine: SmartSight | None = Field(
        default=None,
        exclude=True,
        description="a ready engine; options set on the adapter override the engine's",
    )
    _loaded: SmartSight | None = PrivateAttr(default=None)

    @field_validator("model", mode="before")
    @classmethod
    def _accept_paths(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @model_validator(mode="after")
    def _take_engine_settings(self) -> Self:
        if self.engine:
            if clashing := self.model_fields_set & {"model", *LoadOptions.model_fields}:
                raise ValueError(f"engine is already loaded; leave out {sorted(clashing)}")
            inherited = self.engine.options.model_dump(exclude=self.model_fields_set)
            inherited |= self.engine.load_options.model_dump()
            vars(self).update(inherited, model=self.engine.model_name)
        return self

    def get_engine(self) -> SmartSight:
        self._loaded = (
            self.engine or self._loaded or SmartSight(self.model, **self._of(LoadOptions))
        )
        return self._loaded

    async def aget_engine(self) -> SmartSight:
        return self.engine or self._loaded or await asyncio.to_thread(self.get_engine)

    def call_options(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return {**self._of(Options), **overrides}

    def _of(self, group: type[Options | LoadOptions]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in group.model_fields}
