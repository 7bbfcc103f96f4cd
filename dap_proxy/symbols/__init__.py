"""What is known about code: its names and lines, where its source is, and whose it is."""
