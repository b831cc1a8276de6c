"""Records calls of other protocols on a log."""
