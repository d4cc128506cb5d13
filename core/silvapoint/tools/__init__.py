"""The user-facing tools. Each is declared once, and every interface derives from that."""

from silvapoint.tools.benchmark_tool import benchmark
from silvapoint.tools.declaration import TOOLS
from silvapoint.tools.evaluate_tool import evaluate
from silvapoint.tools.fuels_tool import fuels
from silvapoint.tools.pretrain_tool import pretrain
from silvapoint.tools.qsm_tool import qsm
from silvapoint.tools.segment_tool import segment
from silvapoint.tools.simulate_tool import simulate
from silvapoint.tools.species.assess_tool import species_assess
from silvapoint.tools.species.classify_tool import species_classify
from silvapoint.tools.species.colour_tool import species_colour
from silvapoint.tools.species.dataset_tool import species_dataset
from silvapoint.tools.species.example_tool import species_example
from silvapoint.tools.species.grid_tool import species_grid
from silvapoint.tools.species.pureforest_tool import species_pureforest
from silvapoint.tools.species.summarise_tool import species_summarise
from silvapoint.tools.species.train_tool import species_train
from silvapoint.tools.train_tool import train

__all__ = [
    "TOOLS",
    "benchmark",
    "evaluate",
    "fuels",
    "pretrain",
    "qsm",
    "segment",
    "simulate",
    "species_assess",
    "species_classify",
    "species_colour",
    "species_dataset",
    "species_example",
    "species_grid",
    "species_pureforest",
    "species_summarise",
    "species_train",
    "train",
]
