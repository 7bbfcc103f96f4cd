"""The tests of arm64's code that run on any machine, and the guest of `scripts/test-arm64` for all others."""
