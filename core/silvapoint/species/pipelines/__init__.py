"""The steps from input files to output files, one module for each verb."""
