from leanhmm.cli import main

main()
