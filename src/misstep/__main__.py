from misstep.cli import main

main(prog_name="misstep")
