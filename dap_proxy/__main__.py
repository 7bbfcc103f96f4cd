from dap_proxy.cli.main import main

main()
