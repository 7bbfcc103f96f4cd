"""Variables of both languages, as a tree that opens on demand."""
