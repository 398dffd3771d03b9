"""Keeping an agent from acting on a doubtful video answer."""

from smartsight_integrations.langchain.middleware.conditions import Conditions


class ConfidenceMiddleware(Conditions):
    """Judges the answers of a model that is shown a video, and those of video tools.

    Once a run has held a video or asked about one, a tool runs only on a recorded pass, unless it
    is a video tool or in `allow`. An answer without a pass is withheld. With `action="fallback"`
    another model answers in its place, and with `"interrupt"` a person may approve it.

    A tool that `require` gives a claim runs only if the engine finds that claim true, whatever the
    planner says. `video` and `engine` name what checks it, where the agent's own should not.

    Example:
        >>> ConfidenceMiddleware(0.6, require={"send_alert": "A person falls."})
    """
