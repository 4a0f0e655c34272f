"""Draws Resources/Screenshots/panel.png: the real panel under the stand-ins, beside Slicer's own slice logic.

python -m Testing.extension.screenshot
"""

from PIL import Image, ImageDraw, ImageFont, ImageQt
from Testing.extension.update_lists import ROOT
from Testing.stand_ins import desktop, qt
from Testing.stand_ins.scenes import VIEWS, Session

PANEL_WIDTH, VIEW_WIDTH, VIEW_HEIGHT, GAP = 420, 320, 320, 4


def main():
    session = Session((VIEW_WIDTH, VIEW_HEIGHT))
    desktop.start(session)
    widget = desktop.open_module()
    tab = widget.panel.register
    tab.settings["device"].widget.currentText = "cpu"
    tab.sample_button.click()
    tab.bar.apply_button.click()
    desktop.wait_until(lambda: not tab.bar.busy)
    height = 2 * VIEW_HEIGHT + GAP
    picture = Image.new("RGB", (PANEL_WIDTH + 3 * (VIEW_WIDTH + GAP), height), "#efefef")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(15)
    for row, switch in enumerate((tab.result.before, tab.result.after)):
        switch.click()
        for column, (view, orientation) in enumerate(VIEWS.items()):
            left, top = PANEL_WIDTH + GAP + column * (VIEW_WIDTH + GAP), row * (VIEW_HEIGHT + GAP)
            picture.paste(Image.fromarray(session.picture(view)), (left, top))
            draw.text((left + 8, top + 6), f"{switch.text}, {orientation.lower()}", "white", font)
    widget.parent.setFixedSize(PANEL_WIDTH, height)
    qt.application.processEvents()
    picture.paste(ImageQt.fromqpixmap(widget.parent.grab()), (0, 0))
    picture.save(ROOT / "Resources/Screenshots/panel.png", optimize=True)
    desktop.close_module(widget)
    session.close()


if __name__ == "__main__":
    main()
