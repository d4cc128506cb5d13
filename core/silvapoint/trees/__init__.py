"""Find the trees of a scan, and model each as cylinders."""

from typing import TYPE_CHECKING

from silvapoint import lazy

if TYPE_CHECKING:
    from silvapoint.trees.measuring import measure
    from silvapoint.trees.options import TreeOptions
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {"measuring": ["measure"], "options": ["TreeOptions"]},
    )

__all__ = ["TreeOptions", "measure"]
