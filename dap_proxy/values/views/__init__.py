"""What well-known C++ types stand for, one file for each. `registry` lists them, and `view` says how."""
