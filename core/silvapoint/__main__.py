from silvapoint.tools.cli import main

main()
