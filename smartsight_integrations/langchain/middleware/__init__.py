"""Keeping an agent from acting on a doubtful video answer."""

from smartsight_integrations.langchain.middleware.model_answers import ModelAnswers
from smartsight_integrations.langchain.middleware.tool_answers import ToolAnswers


class ConfidenceMiddleware(ModelAnswers, ToolAnswers):
    """Judges the answers of a model that is shown a video, and those of video tools.

    Once a run has held a video or asked about one, a tool runs only on a recorded pass, unless it
    is a video tool or in `allow`. An answer without a pass is withheld. With `action="fallback"`
    another model answers in its place, and with `"interrupt"` a person may approve it.
    """
