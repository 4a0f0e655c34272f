"""The files in which ITK, Slicer, ANTs, elastix and FSL keep transforms."""
