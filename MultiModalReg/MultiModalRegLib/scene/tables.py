"""Table nodes."""

from collections.abc import Mapping, Sequence

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray

from .nodes import Node, Scene, add_node


def add_table(scene: Scene, name: str, columns: Mapping[str, Sequence[str] | np.ndarray], digits: int = 3) -> Node:
    """A new table whose columns are texts, or arrays of numbers, which are rounded to so many ``digits``."""
    node = slicer.vtkMRMLTableNode()
    for title, values in columns.items():
        if isinstance(values, np.ndarray):
            column = numpy_to_vtk(values.astype(np.float64).round(digits), deep=True)
        else:
            column = vtkStringArray()
            for text in values:
                column.InsertNextValue(text)
        column.SetName(title)
        node.GetTable().AddColumn(column)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    return add_node(scene, node, name)
