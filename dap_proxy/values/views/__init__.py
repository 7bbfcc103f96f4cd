"""What well-known C++ types stand for. `registry` lists them, and `values.view` says how."""
