"""Find the ImageNet weights that the image encoder starts from."""

from contextlib import suppress
from pathlib import Path

import huggingface_hub

from silvapoint.errors import SilvapointError
from silvapoint.io.inputs import PathLike

REPOSITORY, FILE = "timm/resnet18.a1_in1k", "model.safetensors"


def imagenet_weights(folder: PathLike | None) -> Path:
    """The file in ``folder``, or else the model hub's, which is fetched once."""
    if folder:
        if not Path(folder, FILE).is_file():
            raise SilvapointError(f"There is no {FILE} of {REPOSITORY} in the folder {folder}.")
        return Path(folder, FILE)
    with suppress(FileNotFoundError):
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, FILE, local_files_only=True))
    try:
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, FILE))
    except Exception as error:  # the hub's client raises those of its transports too
        raise SilvapointError(
            f"Cannot fetch {REPOSITORY} from the Hugging Face hub ({type(error).__name__}). "
            f"Without internet access, copy its {FILE} into a folder and set 'imagenet' to that."
        ) from error
