"""The host's selection, progress dialog and entity tree."""

from __future__ import annotations

import contextlib
from typing import Iterator, Sequence

import pycc

from .bundle import bridge
from .clouds import require_points


def selected_clouds() -> list[pycc.ccPointCloud]:
    entities = pycc.GetInstance().getSelectedEntities()
    if not entities:
        raise bridge.EngineError("Select one or more point clouds in the DB tree first.")
    selection = [entity for entity in entities if isinstance(entity, pycc.ccPointCloud)]
    if not selection:
        raise bridge.EngineError(
            f"'{entities[0].getName()}' is not a point cloud. If it is a file or a group, select "
            "the cloud inside it; if it is a mesh, sample points on it first."
        )
    for cloud in selection:
        require_points(cloud)
    return selection


class ProgressDialog(bridge.Monitor):
    def __init__(self, title: str) -> None:
        self.dialog = pycc.ccProgressDialog(True)
        self.dialog.setMethodTitle(title)
        self.dialog.setInfo("Starting".ljust(70))
        self.warnings: list[str] = []

    def warn(self, text: str) -> None:
        self.warnings.append(f"Warning: {text}")
        pycc.ccLog.Warning(f"[Silvapoint] {text}")

    def with_warnings(self, summary: str) -> str:
        """``summary`` for a dialog, in which the warnings come first."""
        return "\n\n".join([*self.warnings, summary])

    def report(self, share: float, stage: str) -> None:
        # Qt would take a cloud's name for rich text, and closes the dialog at 100.
        self.dialog.setInfo(stage.replace(".npy", "").replace("<", "‹"))  # noqa: RUF001
        self.dialog.update(min(100 * share, 99))

    def cancelled(self) -> bool:
        pycc.ProcessEvents()
        return bool(self.dialog.isCancelRequested())


@contextlib.contextmanager
def showing_progress(title: str) -> Iterator[ProgressDialog]:
    """Show progress and keep the window alive, with the entities locked against changes.

    The wait stays inside the action, because Python threads stop when an action returns.
    """
    host, monitor = pycc.GetInstance(), ProgressDialog(title)
    host.freezeUI(True)
    try:
        monitor.dialog.start()
        yield monitor
    finally:
        monitor.dialog.stop()
        host.freezeUI(False)
        refresh()


def add_group(name: str, chains: Sequence[Sequence[pycc.ccHObject]]) -> None:
    """A group with the first of each of ``chains``, in which each is the parent of the next.

    In 2.13 a child vanishes when Python collects it, unless it is added to the tree too.
    """
    host, group = pycc.GetInstance(), pycc.ccHObject(name)
    host.addToDB(group, autoRedraw=False)
    for chain in chains:
        for parent, child in zip([group, *chain], chain):
            parent.addChild(child)
            host.addToDB(child, autoExpandDBTree=parent is group, autoRedraw=False)


def refresh() -> None:
    pycc.GetInstance().updateUI()
    pycc.GetInstance().redrawAll()


def log(text: str) -> None:
    for line in filter(None, text.splitlines()):
        pycc.ccLog.Print(f"[Silvapoint] {line}")
