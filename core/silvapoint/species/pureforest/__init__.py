"""The PureForest benchmark, and data sets in its layout."""
