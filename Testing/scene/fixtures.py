"""Fixtures for all tests that need a scene."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from Testing.scene import mrml
from Testing.stand_ins.scenes import Session

import MultiModalRegLib as mmr
from MultiModalRegLib import presets
from MultiModalRegLib.phantoms.torso import mr_ct_pair
from MultiModalRegLib.scene import SceneLogic

__all__ = ["logic", "nodes", "oracle", "pair", "scene", "session", "twin"]


@cache
def _pair():
    return mr_ct_pair(size=(64, 48, 56))


@cache
def _real_result():
    return mmr.register(_pair().fixed, _pair().moving, device="cpu")


@pytest.fixture
def pair():
    return _pair()


@pytest.fixture
def session():
    session = Session()
    yield session
    session.close()


@pytest.fixture
def scene(session):
    return session.scene


@pytest.fixture
def logic(scene):
    return SceneLogic(scene)


@pytest.fixture
def nodes(scene, pair):
    """A CT and an MR whose header is displaced and oblique."""
    volumes = {"CT": pair.fixed, "MR": pair.moving}
    return [mrml.volume_node(scene, volume.array, volume.ijk_to_ras, name) for name, volume in volumes.items()]


@pytest.fixture
def twin(scene):
    """Makes copies of one small volume with displaced headers. ``aligned`` tells whether two are displayed as one."""
    array = np.arange(20**3, dtype=np.int16).reshape(20, 20, 20)
    matrix = np.array([[6, 0, 0, -57], [0, 6, 0, -57], [0, 0, 6, -57], [0, 0, 0, 1.0]])

    def make(seed=None):
        return mrml.volume_node(scene, array, matrix if seed is None else mrml.motion(seed) @ matrix, f"Twin {seed}")

    def anatomy(node):
        """The same places of the content, in a twin's own coordinates."""
        relative = mrml.ijk_to_ras(node) @ np.linalg.inv(matrix)
        return mrml.POINTS @ relative[:3, :3].T + relative[:3, 3]

    make.anatomy = anatomy
    make.aligned = lambda a, b: np.allclose(mrml.shown(a, anatomy(a)), mrml.shown(b, anatomy(b)), atol=1e-3)
    return make


@pytest.fixture
def oracle(monkeypatch):
    """Replaces the engine by one that aligns twins exactly, so that the scene's arithmetic can be held to rounding."""
    template, told = _real_result(), SimpleNamespace(calls=[], changes={"verdict": mmr.Verdict.GOOD, "rival": None})

    def register(fixed, moving, **arguments):
        told.calls.append(SimpleNamespace(fixed=fixed, moving=moving, **arguments))
        exact = mmr.LinearTransform(moving.ijk_to_ras @ np.linalg.inv(fixed.ijk_to_ras))
        return replace(template, **{"transform": exact} | told.changes)

    monkeypatch.setattr(presets, "register", register)
    return told
