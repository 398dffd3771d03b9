"""Where a server listens, whom it serves, and how much it takes."""

import os

from pydantic import Field

from smartsight.options import OptionGroup

KEY_VARIABLE = "SMARTSIGHT_API_KEY"  # not a flag, which other users could read in `ps`


def key_from_environment() -> str | None:
    return os.environ.get(KEY_VARIABLE, "").strip() or None


class ServerSettings(OptionGroup):
    host: str = Field(
        default="127.0.0.1",
        description=f"the address; one that is not loopback needs {KEY_VARIABLE}",
    )
    port: int = Field(default=8000, ge=0, le=65535, description="0 takes any that is free")
    allowed_hosts: tuple[str, ...] = Field(
        default=(), description="a name by which clients reach it, beside localhost and addresses"
    )
    max_requests: int = Field(default=32, ge=1, description="running or waiting; more get a 429")
    max_body_bytes: int = Field(default=2**26, ge=1, description="of a request that is JSON")
    max_upload_bytes: int = Field(default=2**31, ge=1, description="of one uploaded file")
    max_stored_bytes: int = Field(
        default=2**34, ge=1, description="of all uploads; the least recently used are dropped"
    )
    upload_lifetime_s: float = Field(default=3600, gt=0, description="from an upload's last use")
