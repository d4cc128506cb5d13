"""The options that ``train`` and ``pretrain`` share."""

from typing import Annotated

from silvapoint.tools.declaration import Parameter

Minutes = Annotated[
    float,
    Parameter(
        "number", "Time", "How long to train, after reading the clouds.", "minutes", (0.01, 100_000)
    ),
]
Steps = Annotated[
    int | None,
    Parameter(
        "integer",
        "Steps",
        "Train this many instead, which is repeatable.",
        bounds=(1, 1e9),
        advanced=True,
    ),
]
BatchPoints = Annotated[
    int | None,
    Parameter(
        "integer",
        "Points per step",
        "Lower it if memory runs out.",
        bounds=(1000, 1e8),
        advanced=True,
    ),
]
