"""The labelled scan, on which ``segment``, ``qsm`` and ``fuels`` all stand."""

from typing import TYPE_CHECKING

from silvapoint import lazy

if TYPE_CHECKING:
    from silvapoint.scans.labelled import LabelledScan
    from silvapoint.scans.options import LabelOptions
    from silvapoint.scans.reading import label, open_labelled
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "labelled": ["LabelledScan"],
            "options": ["LabelOptions"],
            "reading": ["label", "open_labelled"],
        },
    )

__all__ = ["LabelOptions", "LabelledScan", "label", "open_labelled"]
