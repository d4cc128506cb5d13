"""Declare a tool by annotating its function.

The command line, the hosts' dialogs and the reference page are generated from these
declarations, and a call from any of them is checked against the same bounds.
"""

import functools
import inspect
import textwrap
from annotationlib import Format
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from silvapoint import messages
from silvapoint.errors import IncompleteResultError, SilvapointError, describe
from silvapoint.jobs.provenance import Call, noting
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint_models import DEFAULT_MODEL

Kind = Literal[
    "clouds",  # files, folders or points in memory; the command's arguments
    "tiles",  # files or folders of airborne lidar
    "rasters",  # files or folders
    "cloud",
    "polygons",
    "area",  # polygons or an extent
    "file",
    "folder",
    "output",
    "extra output",
    "text",
    "field",
    "bands",
    "crs",
    "codes",
    "choice",
    "integer",
    "number",
    "switch",
]
SEVERAL_PATHS = ("tiles", "rasters")
ONE_PATH = ("cloud", "polygons", "file", "folder", "output", "extra output")
Codes = Sequence[float] | float | str


def parse_codes(codes: Codes) -> tuple[float, ...]:
    """Label values from a number, several, or text such as "3,4"."""
    listed = codes.replace(",", " ").split() if isinstance(codes, str) else codes
    return tuple(map(float, listed if isinstance(listed, Iterable) else [listed]))


@dataclass(frozen=True)
class Parameter:
    """One input of a tool. ``name``, ``default`` and ``required`` come from the signature."""

    kind: Kind
    label: str
    help: str
    unit: str = ""
    bounds: tuple[float, float] | None = None
    choices: Sequence[str] = ()
    advanced: bool = False
    suffix: str = ""  # of a file, or "/" for a folder
    of: str = ""  # the parameter whose field or bands this one names
    takes_model: bool = False  # Python may give a loaded model in place of its file
    # Python can return its result, but a command needs somewhere to put it.
    command_required: bool = False
    command_default: str | None = None
    name: str = ""
    default: Any = None
    required: bool = False

    def checked(self, value: Any) -> Any:
        """``value`` in its canonical type, or an error that names this parameter."""
        if value is None and self.default is None and not self.required:
            return None
        try:
            return self._converted(value)
        except TypeError, ValueError:
            raise SilvapointError(
                f"{self.label} ('{self.name}') must be {self.expected()}, not {value!r}."
            ) from None

    def expected(self) -> str:
        """The values that are allowed, in words."""
        if self.choices:
            return "one of " + ", ".join(self.choices)
        if self.bounds:
            noun = "a whole number" if self.kind == "integer" else "a number"
            low, high = self.bounds
            return f"{noun} from {low:.10g} to {high:.10g} {self.unit}".rstrip()
        words = {
            "codes": "numbers such as 1 or 3,4",
            "switch": "true or false",
            "clouds": "a path, a list of paths, an (N, 3) array or a Cloud",
        }
        return words.get(self.kind, "a path" if self.kind in ONE_PATH + SEVERAL_PATHS else "text")

    def _converted(self, value: Any) -> Any:
        if self.kind == "clouds" or (self.takes_model and isinstance(value, WoodLeafModel)):
            return value
        if self.kind in ONE_PATH:
            return Path(value)
        if self.kind in SEVERAL_PATHS:
            return [
                Path(path) for path in ([value] if isinstance(value, str | PathLike) else value)
            ]
        if self.kind == "codes":
            return parse_codes(value)
        if self.bounds:
            number = float(value)
            is_allowed = self.bounds[0] <= number <= self.bounds[1]
            if is_allowed and (self.kind == "number" or number.is_integer()):
                return number if self.kind == "number" else int(number)
        elif self.kind == "switch":
            if value in (True, False):
                return bool(value)
        elif isinstance(value, str | Path) and (not self.choices or value in self.choices):
            return str(value)
        raise ValueError(value)


@dataclass(frozen=True)
class Tool:
    name: str
    label: str
    help: str
    parameters: list[Parameter]
    run: Callable[..., Any]  # also takes ``progress``, and returns a ``messages.Result``

    @property
    def command(self) -> str:
        return self.name.replace("_", " ")

    def declaration(self) -> dict[str, Any]:
        """As JSON values, for plugins to build their dialogs from before an engine exists."""
        parameters = [asdict(parameter) for parameter in self.parameters]
        return {"label": self.label, "help": self.help, "parameters": parameters}


TOOLS: dict[str, Tool] = {}


def _parameters(signature: inspect.Signature) -> list[Parameter]:
    declared = []
    for name, argument in signature.parameters.items():
        for note in getattr(argument.annotation, "__metadata__", ()):
            required = argument.default is argument.empty
            default = None if required else argument.default
            declared.append(replace(note, name=name, default=default, required=required))
    return declared


def _paths_in(value: Any) -> list[Path]:
    listed = value if isinstance(value, list | tuple) else [value]
    named = (
        str(item).partition("|layername=")[0] for item in listed if isinstance(item, str | PathLike)
    )
    return [DEFAULT_MODEL if name == "default" else Path(name) for name in named]


def _is_extent(area: str | None) -> bool:
    return area is None or area.count(",") >= 3


def _call_of(name: str, parameters: list[Parameter], given: dict[str, Any]) -> Call:
    """What decides a call's result. Where it runs, and where its outputs go, does not."""
    settings, files = {}, {}
    for parameter in parameters:
        value = given[parameter.name]
        if parameter.kind.endswith("output") or parameter.name in ("scheduler", "overwrite"):
            continue
        if isinstance(value, WoodLeafModel):
            settings[parameter.name] = value.checksum()
        elif parameter.kind in ("clouds", *ONE_PATH, *SEVERAL_PATHS) or (
            parameter.kind == "area" and not _is_extent(value)
        ):
            files[parameter.name] = _paths_in(value)
        else:
            settings[parameter.name] = value
    return Call(name, settings, files, given.get("overwrite", False))


def _docstring(function: Callable[..., Any], parameters: list[Parameter]) -> str:
    """That of ``function``, followed by its declared parameters and its result in NumPy's style."""
    lines = [inspect.cleandoc(function.__doc__ or ""), "", "Parameters", "----------"]
    for parameter in parameters:
        default = "" if parameter.required else f", default {parameter.default!r}"
        lines.append(f"{parameter.name} : {parameter.expected()}{default}")
        lines += textwrap.wrap(
            parameter.help, 92, initial_indent=" " * 4, subsequent_indent=" " * 4
        )
    lines += [
        "progress : callable, optional",
        "    Called with the share done, from 0 to 1, and the stage. Raising from it cancels.",
        "",
        "Returns",
        "-------",
        function.__annotations__["return"].__name__,
    ]
    return "\n".join(lines)


def _with_messages[Result: messages.Result](work: Callable[[], Result]) -> Result:
    """The result of ``work``, holding what was said on the way."""
    with messages.collected() as said:
        try:
            result = work()
        except IncompleteResultError as error:
            error.result.messages[:] = said
            raise
        except (MemoryError, OSError) as error:
            raise SilvapointError(describe(error)) from error
        result.messages[:] = said
    return result


def tool[**Arguments, Result: messages.Result](
    label: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Register a function whose arguments are annotated with ``Parameter``.

    The first paragraph of its docstring is the help in every interface.
    """

    def declare(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        parameters = _parameters(signature)

        @functools.wraps(function)
        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            call = signature.bind(*args, **kwargs)
            for parameter in parameters:
                if parameter.name in call.arguments:
                    call.arguments[parameter.name] = parameter.checked(
                        call.arguments[parameter.name]
                    )
            given = {
                parameter.name: call.arguments.get(parameter.name, parameter.default)
                for parameter in parameters
            }
            with noting(_call_of(function.__name__, parameters, given)):
                return _with_messages(lambda: function(*call.args, **call.kwargs))

        summary = " ".join(inspect.cleandoc(function.__doc__ or "").split("\n\n")[0].split())
        run.__doc__ = _docstring(function, parameters)
        TOOLS[function.__name__] = Tool(function.__name__, label, summary, parameters, run)
        return run

    return declare
