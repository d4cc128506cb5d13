"""The public wood-leaf data sets: their files, label codes and published figures."""

from dataclasses import dataclass
from pathlib import Path

from silvapoint.errors import SilvapointError


@dataclass(frozen=True)
class Preset:
    """``published`` gives mIoU and wood IoU in percent, by method."""

    suffixes: tuple[str, ...]
    field: str
    wood: tuple[int, ...]
    leaf: tuple[int, ...]  # none where branches and leaves share a class; only stems then count
    published: tuple[tuple[str, float, float | None], ...] = ()
    airborne: bool = False
    test_folder: str = ""

    def files(self, folder: Path, testing: bool) -> list[Path]:
        """The clouds below ``folder``. Where the set has a test split, those in it or not."""
        if not folder.exists():
            raise SilvapointError(f"There is no file or folder {folder}.")
        found = [folder] if folder.is_file() else sorted(folder.rglob("*"))
        found = [path for path in found if path.suffix.lower() in self.suffixes]
        found = [path for path in found if not path.name.lower().startswith((".", "readme"))]
        tests = [path for path in found if path.parent.name.lower() == self.test_folder]
        if tests and self.test_folder and folder.is_dir():
            found = tests if testing else [path for path in found if path not in tests]
        if not found:
            raise SilvapointError(f"{folder} has no {' or '.join(self.suffixes)} files to use.")
        return found


_TEXT, _LAS = (".txt",), (".las", ".laz")
PRESETS = {
    "lewos": Preset(_TEXT, "column_4", (1,), (0,), (("points2SBL", 86.6, None),)),
    "heidelberg": Preset(_LAS, "classification", (0,), (1,)),
    "ghent": Preset(
        _TEXT,
        "column_4",
        (1,),
        (0,),
        (("points2SBL", 84.4, None), ("LeWoS", 82.9, None), ("GBSeparation", 79.0, None)),
        test_folder="test",
    ),
    "lin3d": Preset(_TEXT, "column_4", (2,), (3,), (("points2SBL", 85.1, 82.0),), airborne=True),
    "for-instance": Preset(_LAS, "classification", (4,), (), airborne=True),
    "segmented-forests": Preset(_LAS, "Class", (3, 10), ()),
}


def was_trained_on(path: Path, names: list[str]) -> bool:
    """Published files add a date and scan settings to a tree's name."""
    stem = path.stem.casefold()
    return any(stem == name.casefold() or stem.startswith(name.casefold() + "_") for name in names)
