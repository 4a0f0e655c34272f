"""The module's panel in 3D Slicer. It holds no numerics.

It is written for Slicer's PythonQt, where a Qt property is an attribute: ``box.currentText``, without a call.
"""
