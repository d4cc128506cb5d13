"""Tell from their points how the files of a delivery relate to each other."""
