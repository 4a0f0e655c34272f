"""The examples in docs/slicer.md, as they stand there."""

import re
import shlex

import slicer
from Testing.extension.examples import add_example_nodes
from Testing.extension.update_lists import ROOT

import MultiModalRegLib as mmr
from MultiModalRegLib.phantoms.torso import pet_ct_pair


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/slicer.md").read_text(encoding="utf-8"), re.DOTALL)


def test_console_examples(session, scene, application, capsys):
    add_example_nodes(session)
    console = {"slicer": slicer}
    for example in examples("python"):
        exec(example, console)
    assert "Sample PET to Sample CT (rigid) True" in capsys.readouterr().out
    assert console["errors"].before_mm.mean() > 50 and console["errors"].after_mm.mean() < 1.5
    assert console["contours_on_pet"].GetSegmentation().GetNthSegment(0).GetName() == "Implant"
    assert not console["inverse_node"].IsLinear()
    assert console["frames"].verdicts == ("good", "good")


def test_batch_examples(batch):
    pair = pet_ct_pair(size=(56, 42, 50))
    mmr.write_volume(pair.fixed, "ct.nrrd")
    mmr.write_volume(pair.moving, "pet.nrrd")
    for line in "".join(examples("sh")).splitlines():
        words = shlex.split(line)
        script = words.index("--python-script") + 1
        assert (ROOT / words[script]).is_file()
        assert batch(*words[script + 1 :]) == 0
    assert pair.error_mm(mmr.read_transform("pet_to_ct.h5")) < 3
