from Testing.panel.conftest import *  # noqa: F403
