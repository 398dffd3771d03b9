"""An answer as a page that shows why."""
