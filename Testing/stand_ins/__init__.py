"""What desktop Slicer has and the ``slicer-core`` wheel lacks, written after the source of Slicer 5.12.3.

MRML, the module logics and Qt's widgets are real. Each stand-in offers only names that its original has, and refuses
the rest, so that the extension cannot come to rely on something that Slicer does not do.
"""
