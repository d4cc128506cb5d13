"""Networks and their geometric operators. Nothing here knows about files or forests."""

from pathlib import Path

DEFAULT_MODEL = Path(__file__).parent / "weights" / "default.safetensors"
