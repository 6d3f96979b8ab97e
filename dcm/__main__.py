from dcm.cli import main

main()
