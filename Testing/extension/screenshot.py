"""Draws the pictures in Resources/Screenshots: the real panel under the stand-ins, beside Slicer's own slice logic.

python -m Testing.extension.screenshot
"""

import numpy as np
import slicer
from PIL import Image, ImageDraw, ImageFont, ImageQt
from Testing.extension.update_lists import ROOT
from Testing.panel.clicks import choose, run
from Testing.stand_ins import desktop, qt
from Testing.stand_ins.scenes import VIEWS, Session
from Testing.stand_ins.selectors import pick

import MultiModalRegLib as mmr
from MultiModalRegLib.phantoms.torso import phantom

PANEL_WIDTH, VIEW_SIZE, GAP = 440, 360, 4
HEIGHT = 2 * VIEW_SIZE + GAP
FONT = ImageFont.load_default(15)


def paste_views(picture, session, row, title):
    for column, (view, orientation) in enumerate(VIEWS.items()):
        left, top = PANEL_WIDTH + GAP + column * (VIEW_SIZE + GAP), row * (VIEW_SIZE + GAP)
        picture.paste(Image.fromarray(session.picture(view)), (left, top))
        ImageDraw.Draw(picture).text((left + 8, top + 6), f"{title}, {orientation.lower()}", "white", FONT)


def paste_legend(picture, node, row):
    """From the legend's node. Slicer's own drawing of it needs OpenGL."""
    legend = slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(node)
    display, draw = legend.GetPrimaryDisplayNode(), ImageDraw.Draw(picture)
    table, right, bottom = display.GetColorNode().GetLookupTable(), picture.width - 8, (row + 1) * VIEW_SIZE - 40
    for index in range(table.GetNumberOfTableValues()):
        colour = tuple(round(255 * each) for each in table.GetTableValue(index)[:3])
        draw.line((right - 14, bottom - index, right, bottom - index), colour)
    for share in np.linspace(0, 1, legend.GetNumberOfLabels()):
        label = legend.GetLabelFormat() % (share * display.GetWindowLevelMax())
        draw.text((right - 20, bottom - share * index), label, "white", FONT, "rm")
    draw.text((right, bottom + 20), legend.GetTitleText(), "white", FONT, "rm", stroke_width=2, stroke_fill="black")


def fusion(picture, session, tab):
    tab.sample_button.click()
    run(tab)
    for row, switch in enumerate((tab.result.before, tab.result.after)):
        switch.click()
        paste_views(picture, session, row, switch.text)


def breathing_pair():
    """A synthetic CT, and a second one in which the diaphragm has moved by 16 mm."""
    first, second = (phantom("ct", (190, 144, 196), seed=seed) for seed in range(2))
    places = mmr.LinearTransform(second.ijk_to_ras)(np.stack(np.indices(second.array.shape)[::-1], axis=-1))
    bump = np.exp(-np.square((places - (20, 0, 50)) / (130, 110, 60)).sum(axis=-1, keepdims=True))
    breath = mmr.FieldTransform((bump * (0, 0, 16)).astype(np.float32), second.ijk_to_ras)
    return {"Exhale CT": first, "Inhale CT": mmr.resample(second, breath, like=second)}


def error_map(picture, session, tab):
    nodes = [tab.logic.add_volume(volume, name) for name, volume in breathing_pair().items()]
    for node in nodes:
        node.GetDisplayNode().AutoWindowLevelOff()
        node.GetDisplayNode().SetWindowLevelMinMax(-400, 400)
    choose(tab, *nodes)
    results = {}
    for model in ("deformable", "rigid"):
        tab.settings["model"].widget.currentText = model
        run(tab)
        results[model] = tab.result.chosen.value
    worst_ras, _ = tab.logic.jump_to_worst(results["rigid"])
    for row, model in ((1, "deformable"), (0, "rigid")):
        pick(tab.result.chosen.widget, results[model])
        run(tab, tab.result.views.error_map)
        session.application.FitSliceToBackground()
        for view in session.views.values():
            view.GetSliceNode().JumpSliceByOffsetting(*worst_ras)
        paste_views(picture, session, row, model.capitalize())
        paste_legend(picture, tab.logic.error_map(results[model]), row)


def main():
    for name, draw in (("panel.png", fusion), ("error-map.png", error_map)):
        session = Session((VIEW_SIZE, VIEW_SIZE))
        desktop.start(session)
        widget = desktop.open_module()
        widget.panel.register.settings["device"].widget.currentText = "cpu"
        picture = Image.new("RGB", (PANEL_WIDTH + 3 * (VIEW_SIZE + GAP), HEIGHT), "#efefef")
        draw(picture, session, widget.panel.register)
        widget.parent.setFixedSize(PANEL_WIDTH, HEIGHT)
        qt.application.processEvents()
        picture.paste(ImageQt.fromqpixmap(widget.parent.grab()), (0, 0))
        picture.save(ROOT / "Resources/Screenshots" / name, optimize=True)
        desktop.close_module(widget)
        session.close()


if __name__ == "__main__":
    main()
