"""The labelled scan, on which ``segment``, ``qsm`` and ``fuels`` all stand."""
