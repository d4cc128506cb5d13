"""The ``silvapoint`` command, generated from the tool declarations."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from silvapoint import messages
from silvapoint.bridge import VERSION
from silvapoint.errors import IncompleteResultError, describe, is_reported
from silvapoint.progress import Progress, silent
from silvapoint.tools import TOOLS
from silvapoint.tools.declaration import ONE_PATH, SEVERAL_PATHS, Parameter, Tool
from silvapoint.tools.process import prepare_process

_PLACEHOLDERS = dict.fromkeys(ONE_PATH + SEVERAL_PATHS, "PATH") | {"field": "NAME", "integer": "N"}


def as_option(parameter: Parameter) -> click.Parameter:
    """Values pass through as text: the tool checks them, as it does for every interface."""
    if parameter.kind == "clouds":
        return click.Argument([parameter.name], nargs=-1, required=True)
    flag = "--" + parameter.name.rstrip("_").replace("_", "-")
    if parameter.kind == "switch":
        both = f"{flag}/--no-{flag[2:]}"
        return click.Option(
            [both], default=parameter.default, help=parameter.help, show_default=True
        )
    required = parameter.required or parameter.command_required
    default = parameter.command_default or parameter.default
    limits = (
        f" {parameter.expected().capitalize()}." if parameter.bounds or parameter.choices else ""
    )
    flags = ["-o", flag] if parameter.kind == "output" else [flag]
    return click.Option(
        [*flags, parameter.name],
        type=str,
        required=required,
        multiple=parameter.kind in SEVERAL_PATHS,
        metavar=_PLACEHOLDERS.get(parameter.kind, parameter.kind.upper()),
        help=parameter.help + limits,
        show_default=bool(default) or default == 0,
        **({} if required else {"default": default}),  # type: ignore[arg-type]
    )


@contextmanager
def _progress_bar(quiet: bool) -> Iterator[Progress]:
    if quiet:
        yield silent
    elif sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(total=1, leave=False, bar_format="{percentage:3.0f}%|{bar:30}| {desc}") as bar:

            def show(share: float, stage: str) -> None:
                bar.n = share
                bar.set_description_str(stage)

            yield show
    else:
        yield lambda share, stage: click.echo(f"{share:4.0%} {stage}", err=True)


def _as_command(tool: Tool) -> click.Command:
    def run(show_progress: bool | None, **arguments: Any) -> None:
        quiet = not (sys.stderr.isatty() if show_progress is None else show_progress)
        with messages.collected(pass_on=False) as collected:
            try:
                with _progress_bar(quiet) as progress:
                    result = tool.run(**arguments, progress=progress)
            except BaseException as error:
                if not is_reported(error):
                    raise
                partial = error.result if isinstance(error, IncompleteResultError) else None
                if shown := str(partial or "\n".join(map(str, collected))).strip():
                    click.echo(shown)
                message = describe(error).replace("set 'overwrite'", "add --overwrite")
                raise click.ClickException(message) from None
        click.echo(str(result))

    shown = click.Option(
        ["--progress/--no-progress", "show_progress"],
        default=None,
        help="Report progress. By default only in a terminal.",
    )
    options = [*map(as_option, tool.parameters), shown]
    name = tool.command.split()[-1]
    return click.Command(name, None, run, options, tool.help, short_help=tool.label + ".")


@click.group()
@click.version_option(VERSION, prog_name="silvapoint")
def commands() -> None:
    """Forest lidar on an ordinary laptop."""


@commands.group()
def species() -> None:
    """Map tree species from airborne lidar and orthoimagery."""


for declared in TOOLS.values():
    (species if declared.command.startswith("species ") else commands).add_command(
        _as_command(declared)
    )


@commands.command()
def doctor() -> None:
    """Print versions, try every part once, and say what is wrong.

    The first run also compiles the kernels, so that later commands start at once.
    """
    from silvapoint.tools.doctor import examine

    findings = []
    for finding in examine():
        click.echo(str(finding))
        findings.append(finding)
    if problems := [finding.subject for finding in findings if not finding.healthy]:
        raise click.ClickException(f"Something is wrong with: {', '.join(problems)}.")


def main() -> None:
    prepare_process()
    commands(prog_name="silvapoint", help_option_names=["-h", "--help"])
