"""A real MRML scene with the logics that the application attaches to it."""

from tempfile import TemporaryDirectory

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkCollection

VIEWS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}


class Session:
    def __init__(self, view_size=(160, 120)):
        self._folder = TemporaryDirectory()
        self.scene = slicer.vtkMRMLScene()
        self._cache, self._io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        self._cache.SetRemoteCacheDirectory(self._folder.name)
        self._io.SetCacheManager(self._cache)
        self.scene.SetCacheManager(self._cache)
        self.scene.SetDataIOManager(self._io)
        self.application = slicer.vtkSlicerApplicationLogic()
        self.application.SetMRMLScene(self.scene)
        self.logics = {
            "Colors": slicer.vtkMRMLColorLogic(),
            "Volumes": slicer.vtkSlicerVolumesLogic(),
            "Transforms": slicer.vtkSlicerTransformLogic(),
            "Markups": slicer.vtkSlicerMarkupsLogic(),
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
            "Sequences": slicer.vtkSlicerSequencesLogic(),
        }
        for name, logic in self.logics.items():
            logic.SetMRMLApplicationLogic(self.application)
            self.application.SetModuleLogic(name, logic)
            logic.SetMRMLScene(self.scene)
        # The application's colour logic does this, but looks for colour files that the wheel lacks.
        self.scene.RegisterNodeClass(slicer.vtkMRMLColorLegendDisplayNode())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene)
        self.application.SetSliceLogics(vtkCollection())
        self.views = {name: self._view(name, orientation, view_size) for name, orientation in VIEWS.items()}

    def _view(self, name, orientation, size):
        logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(self.application)
        logic.SetMRMLScene(self.scene)
        node = logic.AddSliceNode(name)
        node.SetDefaultOrientation(orientation)
        node.SetOrientation(orientation)
        node.SetDimensions(*size, 1)
        self.application.GetSliceLogics().AddItem(logic)
        return logic

    def picture(self, view):
        """What a slice view shows on black, as RGB rows from the top."""
        port = self.views[view].GetImageDataConnection()
        port.GetProducer().Update()
        image = port.GetProducer().GetOutputDataObject(port.GetIndex())
        width, height, _ = image.GetDimensions()
        rgba = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(height, width, 4)[::-1]
        return (rgba[..., :3] * (rgba[..., 3:] / 255)).astype(np.uint8)

    def save(self, path):
        assert self.scene.WriteToMRB(str(path))

    def load(self, path):
        assert self.scene.ReadFromMRB(str(path), True)

    def close(self):
        self.scene.Clear(False)
        for logic in (*self.views.values(), *self.logics.values()):
            logic.SetMRMLScene(None)
        self._folder.cleanup()
