"""Steps, in either language and across the boundary."""
