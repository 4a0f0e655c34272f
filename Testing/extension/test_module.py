import subprocess
import sys
from types import SimpleNamespace

import pytest
from Testing.extension.update_lists import MODULE, ROOT
from Testing.scene import mrml

from MultiModalRegLib.scene import SceneLogic
from MultiModalRegLib.scene.parameters import Parameters

pytestmark = pytest.mark.usefixtures("application")

BARE_SLICER = """
import sys
sys.path[:0] = sys.argv[1:]
unbundled = ["ziglang", "platformdirs", "tqdm", "nibabel", "filelock", "pycuda", "cuda"]
sys.modules.update(dict.fromkeys(unbundled))
from Testing.stand_ins import desktop, scenes
session = scenes.Session()
desktop.start(session)
import MultiModalReg
slow = ["scipy", "SimpleITK", "pydicom", "MultiModalRegLib.registration.pipeline", "MultiModalRegLib.panel"]
assert not sys.modules.keys() & slow, sys.modules.keys() & slow
widget = desktop.open_module()
tab = widget.panel.register
tab.sample_button.click()
assert tab.bar.apply_button.enabled
del sys.modules["ziglang"], sys.modules["platformdirs"]
tab.bar.apply_button.click()
desktop.wait_until(lambda: not tab.bar.busy)
assert tab.result.verdict.text == "Good", tab.bar.status.text
for button in (tab.result.views.error_map, tab.checks.check_button):
    button.click()
    desktop.wait_until(lambda: not tab.bar.busy)
assert tab.result.views.error_map.checked and tab.checks.verdict.text == "Good", tab.bar.status.text
desktop.close_module(widget)
session.close()
"""


def test_loads_with_nothing_installed_and_runs_with_only_what_it_offers():
    run = subprocess.run([sys.executable, "-c", BARE_SLICER, MODULE, ROOT], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_reload_and_test_passes_and_spares_the_users_scene(scene, twin, capsys):
    import MultiModalReg

    twin()
    before, parent = mrml.state(scene), SimpleNamespace()
    MultiModalReg.MultiModalReg(parent).runTest()
    assert "Aligned from" in capsys.readouterr().out and mrml.state(scene) == before
    assert parent.categories == ["Registration"] and "Apply" in parent.helpText


def test_reload_and_test_fails_on_a_wrong_result(oracle):
    import MultiModalReg

    with pytest.raises(AssertionError, match="not less than"):
        MultiModalReg.MultiModalReg(SimpleNamespace()).runTest()


def test_logic_is_scene_logic_with_slicers_parameter_node(scene):
    from MultiModalReg import MultiModalRegLogic

    logic = MultiModalRegLogic()
    assert isinstance(logic, SceneLogic) and logic.scene is scene
    assert Parameters(scene).node is logic.getParameterNode()
