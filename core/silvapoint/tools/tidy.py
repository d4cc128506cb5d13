"""Clear up after a tool that was killed: ``python -m silvapoint.tools.tidy REQUEST.json``.

The request is the one that ``serve`` was given. Windows cannot ask a process to stop, so a
cancelled engine has had no chance to do this itself.
"""

import json
import sys
from pathlib import Path

from silvapoint import jobs
from silvapoint.tools import TOOLS


def tidy(request: Path) -> None:
    call = json.loads(request.read_bytes())
    parameters = TOOLS[call["tool"]].parameters if call["tool"] in TOOLS else []
    names = [parameter.name for parameter in parameters if parameter.kind.endswith("output")]
    jobs.tidy(Path(call["arguments"][name]) for name in names if call["arguments"].get(name))


if __name__ == "__main__":
    tidy(Path(sys.argv[1]))
