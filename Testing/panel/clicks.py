"""What a user does in a tab."""

from Testing.stand_ins import desktop
from Testing.stand_ins.selectors import pick


def choose(tab, fixed, moving):
    pick(tab.fixed.widget, fixed)
    pick(tab.moving.widget, moving)


def run(tab, button=None):
    button = button or tab.bar.apply_button
    assert button.enabled and button.visible, tab.bar.status.text
    button.click()
    desktop.wait_until(lambda: not tab.bar.busy)
