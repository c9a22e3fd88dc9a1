"""`python -m brazier`: the `brazier` command, for where its script is not on the path."""

from brazier._cli import main

if __name__ == "__main__":
    main(prog_name="brazier")
