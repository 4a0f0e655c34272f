"""The features through the scene logic and the panel, on real MRML with the tests' stand-ins for Slicer's widgets."""

from functools import partial

from Testing.scene import mrml
from Testing.stand_ins.scenes import Session

from MultiModalRegLib.scene import SceneLogic


def time_slicer(times, load, with_panel, thorough):
    session = Session()
    scene, logic = session.scene, SceneLogic(session.scene)
    pair = [mrml.volume_node(scene, volume.array, volume.ijk_to_ras) for volume in (load.fixed, load.moving)]
    volumes = load.views.views if load.view_spacing_mm else []
    views = [mrml.volume_node(scene, view.array, view.ijk_to_ras) for view in volumes]
    models = ("rigid", "deformable") if thorough or load.name != "tenfold" else ("rigid",)

    def afresh(row, work):
        """Each run starts from the headers, not from the result of the one before."""

        def run():
            for node in (*pair, *views):
                node.SetAndObserveTransformNodeID(None)
            work()

        times.add(row, load.title, run)

    for model in models:
        afresh(f"scene: register {model}", partial(logic.register, *pair, model=model, device=load.device))
        work = partial(logic.resample, pair[1], pair[0], device=load.device)
        times.add(f"scene: resample {model}", load.title, lambda work=work: scene.RemoveNode(work()))
    if views:
        afresh("scene: mosaic and compound", partial(logic.mosaic, views, device=load.device))
    if with_panel:
        _time_panel(afresh, session, pair, views, models, load.device)
    session.close()


def _time_panel(afresh, session, pair, views, models, device):
    """From the click on Apply until the result is shown."""
    from Testing.stand_ins import desktop, qt
    from Testing.stand_ins.selectors import pick

    def click(tab):
        if not tab.bar.apply_button.enabled:
            raise RuntimeError(tab.bar.status.text)
        tab.bar.apply_button.click()
        while tab.bar.busy:
            qt.application.processEvents(qt.QtCore.QEventLoop.WaitForMoreEvents)

    def choose(tab, name, value):
        box = tab.settings[name].widget
        box.setCurrentIndex(box.findText(value))

    desktop.start(session)
    widget = desktop.open_module()
    tab = widget.panel.register
    pick(tab.fixed.widget, pair[0])
    pick(tab.moving.widget, pair[1])
    choose(tab, "device", device)
    for model in models:
        choose(tab, "model", model)
        afresh(f"panel: register {model}", partial(click, tab))
    if views:
        widget.panel.widget.currentIndex = 1
        tab = widget.panel.mosaic
        for view in views:
            tab.views.widget.setCheckState(view, qt.Qt.Checked)
        choose(tab, "device", device)
        afresh("panel: mosaic and compound", partial(click, tab))
    desktop.wait_until(lambda: tab.bar.worker.idle)
    desktop.close_module(widget)
