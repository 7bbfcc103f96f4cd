"""The requests, one family a file."""
