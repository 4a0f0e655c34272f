from Testing.scene.fixtures import *  # noqa: F403
