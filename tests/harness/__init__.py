"""What the black-box tests share: a DAP client, debugging stories on top of it, and a toolchain."""
