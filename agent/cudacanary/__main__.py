from cudacanary.cli import main

main()
