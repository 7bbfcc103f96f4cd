"""The editor's breakpoints, and binding the native ones to addresses."""
