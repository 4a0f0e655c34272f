"""The stand-in for Qt must refuse what PythonQt refuses, or the panel's tests would prove little."""

import pytest
from Testing.stand_ins import qt


def test_properties_are_attributes():
    box = qt.QComboBox()
    box.addItems(["rigid", "affine"])
    box.currentText = "affine"
    assert (box.currentIndex, box.count) == (1, 2)
    with pytest.raises(TypeError):
        box.currentText()
    for name in ("count", "invented"):
        with pytest.raises(AttributeError):
            setattr(box, name, 1)
    with pytest.raises(TypeError):
        qt.QPushButton("Apply", enabled=False)


def test_slots_get_as_many_arguments_as_they_take():
    button, got = qt.QPushButton(), []
    button.connect("clicked(bool)", lambda checked: got.append(checked))
    button.connect("clicked(bool)", lambda: got.append("none"))
    button.click()
    assert got == [False, "none"]
    with pytest.raises(AttributeError):
        button.connect("clicked(int)", print)
