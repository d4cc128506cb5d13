"""Run one tool for a plugin: ``python -m silvapoint.tools.serve REQUEST.json``.

The request is ``{"tool": NAME, "arguments": {...}}``. Each line printed is a JSON event:
``progress`` with ``share`` and ``stage``, then any ``warning``, and finally ``result`` or
``error``, each with ``text``.
"""

import json
import sys
from pathlib import Path

from silvapoint import messages
from silvapoint.errors import describe, is_reported
from silvapoint.jobs.delivery import deliver
from silvapoint.tools import TOOLS
from silvapoint.tools.process import prepare_process


def _emit(event: str, **details: object) -> None:
    print(json.dumps({"event": event, **details}), flush=True)


def serve(request: Path) -> int:
    call = json.loads(request.read_bytes())
    run = deliver if call["tool"] == "deliver" else TOOLS[call["tool"]].run
    with messages.collected(pass_on=False) as collected:
        try:
            result = run(
                **call["arguments"],
                progress=lambda share, stage: _emit("progress", share=share, stage=stage),
            )
            notes = [message.text for message in collected if not message.is_warning]
            event, text = "result", "\n".join([result.summary(), *notes])
        except BaseException as error:
            if not is_reported(error):
                raise
            event, text = "error", describe(error)
    for warning in messages.warnings_among(collected):
        _emit("warning", text=warning)
    _emit(event, text=text)
    return int(event == "error")


if __name__ == "__main__":
    prepare_process()
    sys.exit(serve(Path(sys.argv[1])))
