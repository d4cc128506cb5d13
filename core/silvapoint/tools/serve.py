"""Run one tool for a plugin: ``python -m silvapoint.tools.serve REQUEST.json``.

The request is ``{"tool": NAME, "arguments": {...}}``. Each line printed is a JSON event:
``progress`` with ``share`` and ``stage``, and finally ``result`` or ``error`` with ``text``.
"""

import json
import sys
from pathlib import Path

from silvapoint.errors import SilvapointError
from silvapoint.tools import TOOLS
from silvapoint.tools.process import prepare_process


def _emit(event: str, **details: object) -> None:
    print(json.dumps({"event": event, **details}), flush=True)


def serve(request: Path) -> int:
    call = json.loads(request.read_bytes())
    try:
        result = TOOLS[call["tool"]].run(
            **call["arguments"],
            progress=lambda share, stage: _emit("progress", share=share, stage=stage),
        )
    except SilvapointError as error:
        _emit("error", text=str(error))
        return 1
    _emit("result", text=str(result))
    return 0


if __name__ == "__main__":
    prepare_process()
    sys.exit(serve(Path(sys.argv[1])))
