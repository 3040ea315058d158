from geexmlx.cli import main

main()
