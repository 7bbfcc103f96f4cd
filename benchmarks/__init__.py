"""Times dap-proxy and its peers on the same programs. Run it with scripts/benchmark."""
