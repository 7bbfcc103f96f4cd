"""DAP on the wire."""
