"""Simulate a plot, segment it and draw it: ``python -m silvapoint.tools.demo FOLDER``."""

import sys
from pathlib import Path

from silvapoint.io import read_cloud
from silvapoint.io.files import atomic_write
from silvapoint.reports.drawing import labelled_view, png
from silvapoint.tools import evaluate, segment, simulate


def demo(folder: Path) -> None:
    scan, labelled = folder / "simulated.laz", folder / "labelled.laz"
    # Only the demo writes to this folder, so files of any earlier version may be replaced.
    picture, report = folder / "labelled.png", folder / "evaluation.html"
    print(simulate(scan, seed=4, overwrite=True))
    print(segment(scan, labelled))
    scores = evaluate(labelled, "true_component", report, ground_codes=2, overwrite=True).overall
    cloud = read_cloud(labelled)
    figure = labelled_view(cloud.xyz, cloud.require("component"), "A simulated plot, segmented")
    with atomic_write(picture) as scratch:
        scratch.write_bytes(png(figure))
    print(f"{scores.overall_accuracy:.1%} of this simulated plot's points are labelled right.")
    print(f"Labelled cloud: {labelled}\nPicture: {picture}\nAccuracy report: {report}")


if __name__ == "__main__":
    demo(Path(sys.argv[1]))
