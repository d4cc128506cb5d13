"""What voting and refinement do to the validation scores: refinement.py [MODEL ...]."""

import sys

from accuracy import validation_paths
from measure import data_folder
from networks import scores

import silvapoint
from silvapoint.woodleaf.refinement import STEPS


def main(*models):
    clouds = list(map(silvapoint.read_cloud, validation_paths(data_folder() / "terrestrial")))
    print("| Model | Votes | Refinement | Wood IoU | mIoU | Points per CPU-second |")
    for model in models or ["default"]:
        for votes, refine in [(1, "none"), (4, "none"), *((1, step) for step in STEPS)]:
            cells = scores(model, clouds, votes=votes, refine=refine)
            print(
                f"| {model} | {votes} | {refine} | {cells} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
