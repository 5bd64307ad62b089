from evslomo.cli import main

main()
