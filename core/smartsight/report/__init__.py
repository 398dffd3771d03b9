"""The HTML page that explains an answer."""
