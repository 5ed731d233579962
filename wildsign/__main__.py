from wildsign.cli import main

main()
