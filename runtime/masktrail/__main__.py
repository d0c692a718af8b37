from masktrail.commands.main import main

main()
