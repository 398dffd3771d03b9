"""Exit statuses. argparse takes 2 for a usage error."""

OK = 0
FAILED = 1
REJECTED = 3
INTERRUPTED = 130
