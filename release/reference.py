"""Write docs/reference.md from the tool declarations: ``python -m release.reference``."""

from pathlib import Path

from silvapoint.tools import TOOLS
from silvapoint.tools.cli import as_option
from silvapoint.tools.declaration import Parameter

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
_INTRODUCTION = """# Tool reference

Generated from the tools' declarations by `python -m release.reference`. In Python an option is a
keyword argument: `--tile-size 20` is `tile_size=20`. Commands also take `--progress` and
`--no-progress`; functions take a `progress(share, stage)` callback, which cancels by raising.
"""


def _default_text(parameter: Parameter) -> str:
    default = parameter.command_default or parameter.default
    if isinstance(default, bool):
        return "on" if default else "off"
    return "" if default is None else str(default)


def _row(parameter: Parameter) -> str:
    option = as_option(parameter)
    flags = ", ".join(f"`{flag}`" for flag in option.opts + option.secondary_opts)
    if parameter.kind == "clouds":
        flags = f"`{parameter.name.upper()}...`"
    shown = "required" if option.required else _default_text(parameter)
    return f"| {flags} | {shown} | {getattr(option, 'help', None) or parameter.help} |"


def reference() -> str:
    parts = [_INTRODUCTION]
    for _, tool in sorted(TOOLS.items()):
        table = ["| Option | Default | Meaning |", "|---|---|---|", *map(_row, tool.parameters)]
        parts.append(f"## {tool.command}\n\n{tool.help}\n\n" + "\n".join(table) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
