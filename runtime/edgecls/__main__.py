from edgecls.cli import main

main(prog_name="edgecls")
