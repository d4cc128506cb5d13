"""Fine-tune for two minutes on the western half of a validation tree: fine_tuning.py [TREE ...]."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from accuracy import ious, validation_paths
from measure import data_folder

import silvapoint


def main(*names):
    paths = validation_paths(data_folder() / "terrestrial")
    clouds = {path.stem: silvapoint.read_cloud(path) for path in paths}
    print("| Tree | Wood IoU of its other half | Mean of the other four trees | Steps |")
    for name in names or clouds:
        cloud, others = clouds[name], [other for key, other in clouds.items() if key != name]
        west = cloud.xyz[:, 0] < np.median(cloud.xyz[:, 0])
        training, held_out = (
            cloud.with_fields({"wood": np.where(half, cloud.fields["wood"], np.uint8(255))})
            for half in (west, ~west)
        )
        with tempfile.TemporaryDirectory() as folder:
            scan, model = Path(folder, "half.laz"), Path(folder, "model.safetensors")
            silvapoint.write_cloud(scan, training)
            steps = silvapoint.train(scan, model, truth_field="wood", minutes=2).checks[-1].steps
            cells = [
                " to ".join(
                    f"{100 * np.mean([ious(scored, 'wood', m)[0] for scored in part]):.1f}"
                    for m in ("default", model)
                )
                for part in ([held_out], others)
            ]
        print(f"| {name} | {' | '.join(cells)} | {steps} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
