"""Find the trees of a scan, and model each as cylinders."""
