"""A missing framework is reported with the extra that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager


class MissingExtraError(ModuleNotFoundError):
    pass


@contextmanager
def needs_extra(extra: str, *packages: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in packages:
            raise
        raise MissingExtraError(
            f"This needs {package}. Install smartsight-integrations[{extra}]; "
            f'in a clone, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
