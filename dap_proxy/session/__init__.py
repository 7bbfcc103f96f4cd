"""One conversation with an editor."""
