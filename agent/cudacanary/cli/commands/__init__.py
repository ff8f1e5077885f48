"""The subcommands. Each reads its options, calls the lower layers and prints the result. ../group.py lists them."""
