"""Takes the program from stop to stop, at the editor's orders."""
