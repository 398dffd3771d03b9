"""Retries that keep a batch's answers with their inputs."""

from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.runnables.retry import RunnableRetry


class RetryEachInput(RunnableRetry[Any, Any]):
    """The stock `batch` can hand an input that never succeeds the answer to another input."""

    batch = Runnable.batch
    abatch = Runnable.abatch
