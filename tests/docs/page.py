"""Runs the Python samples of one Markdown page, in order and in one namespace: `python tests/docs/page.py PAGE`.

A page speaks to this runner in HTML comments, which readers do not see:

    <!-- skip: next "needs a download" -->
    <!-- skip: next if(not bz.devices("wgpu"), reason="needs a WebGPU adapter") -->
    <!-- invisible-code-block: python
    (code that makes the files which the next sample reads)
    -->

Where a `print` has a comment that starts like a value, such as `# [1, 2]`, the sample must print that line.
"""

import contextlib
import io
import re
import sys
from pathlib import Path
from unittest import SkipTest

from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser, SkipParser

SKIPPED = "Skipped: "
_PROMISE = re.compile(r"^ *print\(.*\)  # ((?:[-\d\[(]|True|False|[Tt]ensor).*)$", re.MULTILINE)


def run(page: Path) -> None:
    document = Sybil([PythonCodeBlockParser(), SkipParser()]).parse(page)
    document.namespace["__name__"] = "__main__"
    for example in document.examples():
        try:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                example.evaluate()
        except SkipTest as reason:
            print(f"{SKIPPED}line {example.line} {reason}")
            continue
        printed = output.getvalue().splitlines()
        print(*printed, sep="\n")
        for promise in _PROMISE.findall(str(example.parsed)):
            if promise not in printed:
                sys.exit(f"{page}:{example.line}: a comment promises {promise!r}, but the sample printed {printed}.")


if __name__ == "__main__":
    run(Path(sys.argv[1]).resolve())
