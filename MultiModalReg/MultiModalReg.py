"""3D Slicer's entry point. The work is done in ``MultiModalRegLib``."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from MultiModalRegLib.scene import SceneLogic

_RECIPES = "https://example.org/SlicerMultiModalReg/blob/main/docs/recipes.md"
_HELP = f"""
<p>Aligns PET, CT, MR and ultrasound volumes from any starting pose, on the CPU or an NVIDIA GPU.</p>
<p>Choose the <b>fixed</b> and the <b>moving</b> volume and click <b>Apply</b>. To try it, click
<b>Load sample data</b> first. The slice views then show the fixed volume in green and the moving one in magenta.
<b>Before</b> puts the moving volume back. Its voxels are never changed.</p>
<p>The recipes in <a href="{_RECIPES}">docs/recipes.md</a> go through these tasks step by step:</p>
<ul>
<li><b>Fuse PET or MR with a planning CT.</b> The CT is fixed. <i>Structures and dose</i> carries contours.</li>
<li><b>Compare a follow-up scan.</b> Choose the <i>deformable</i> model if the anatomy has changed.</li>
<li><b>Align a brain with a template.</b> Choose <i>deformable</i>, and <i>different</i> subjects.</li>
<li><b>Correct motion.</b> Choose the sequence's volume as moving, and no fixed volume.</li>
<li><b>Align MR and ultrasound.</b> Start from the tracker's pose, or from three pairs of landmarks.</li>
<li><b>Stitch an ultrasound mosaic.</b> Use the tab <i>Mosaic</i>.</li>
<li><b>Register a cohort.</b> List the cases in a table, and run the command <code>batch</code>.</li>
<li><b>The verdict is "check".</b> Read the reasons, and look at <i>Error map</i> and <i>Worst place</i>.</li>
</ul>
<p>The verdict says how far to trust a result: <i>good</i>, <i>check</i> or <i>failed</i>. A failed result is applied
only if you ask. Look at the fusion in any case: this is research software, not a medical device.</p>
<p>In the Python console: <code>from MultiModalReg import MultiModalRegLogic</code>, then
<code>MultiModalRegLogic().register(fixed_node, moving_node)</code>.</p>
"""


class MultiModalReg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "MultiModalReg"
        parent.categories = ["Registration"]
        parent.dependencies = []
        parent.contributors = ["The MultiModalReg developers"]
        parent.helpText = _HELP
        parent.acknowledgementText = (
            "The methods build on the theses of Bartosz Fabianowski (Dortmund, 2006) "
            "and Christian Wachinger (TU Munich, 2007)."
        )


class MultiModalRegWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from MultiModalRegLib.panel.tabs import Panel

        super().setup()
        self.logic = MultiModalRegLogic()
        self.panel = Panel(self.logic)
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        self.panel.refresh()

    def exit(self) -> None:
        self.panel.leave()

    def cleanup(self) -> None:
        self.panel.close()


class MultiModalRegLogic(SceneLogic, ScriptedLoadableModuleLogic):
    """``SceneLogic`` on the application's scene."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        SceneLogic.__init__(self, slicer.mrmlScene)

    def ensure_packages(self) -> None:
        from MultiModalRegLib.panel.installation import ensure_packages

        ensure_packages()


class MultiModalRegTest(ScriptedLoadableModuleTest):
    """What "Reload and Test" runs. It works in a scene of its own, so that the user's data stays."""

    def test_sample_is_aligned_and_put_back(self) -> None:
        MultiModalRegLogic().ensure_packages()
        logic = SceneLogic(slicer.vtkMRMLScene())
        sample = logic.load_sample()
        start_mm = sample.error_mm()
        self.assertGreater(start_mm, 50)
        registration = logic.register(sample.fixed_node, sample.moving_node)
        self.assertTrue(registration.applied, registration.reasons)
        self.assertLess(sample.error_mm(), 1.5)
        self.delayDisplay(f"Aligned from {start_mm:.0f} mm to {sample.error_mm():.2f} mm")
        registration.put_back()
        self.assertAlmostEqual(sample.error_mm(), start_mm)
