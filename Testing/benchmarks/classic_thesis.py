"""The 2006 thesis's experiments of a CT against itself (table 7.2 and figure 7.8), beside the default preset."""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import MultiModalRegLib as mmr
from MultiModalRegLib.classic.rigid import motion
from MultiModalRegLib.geometry.background import padding_value
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.phantoms.torso import phantom

STARTS = np.array([[-30, -30, -30, 0.2, 0.2, 0.2], [30, 30, 30, -0.2, -0.2, -0.2]])
LIMITS = (1.5, 0.006)
TUNED = mmr.ClassicConstants(node_samples=16384, node_variance=6, node_rate=270, node_decay=0.9)
STILL = mmr.ClassicConstants(node_samples=8, node_steps=1, node_rate=0)


def on_thesis_grid(ct):
    """The CT in the middle of 512x512 slices that are 500 mm wide and 3.4 mm apart, as the thesis's were."""
    spacing_mm = np.array([500 / 512, 500 / 512, 3.4])
    size = np.array([512, 512, round(ct.size[2] * ct.spacing_mm[2] / spacing_mm[2])])
    steps = spacing_mm * (-1, -1, 1)
    grid = mmr.Volume(np.zeros(size[::-1], bool), affine(np.diag(steps), ct.centre_ras - steps * (size - 1) / 2))
    padding = padding_value(ct)
    return mmr.resample(replace(ct, padding=padding), like=grid, fill=padding)


def rigid_rows(ct, seeds, device):
    """The thesis's axes are those of the voxels, and its pivot is their centre."""
    frame = affine(np.diag([-1.0, -1, 1]), ct.centre_ras)

    def errors(transform):
        undone = np.linalg.inv(frame) @ transform.inverse().matrix @ frame
        return np.abs(undone[:3, 3]).max(), np.abs(Rotation.from_matrix(undone[:3, :3]).as_euler("XYZ")).max()

    for number, start in enumerate(frame @ motion(STARTS) @ np.linalg.inv(frame), 1):
        runs = np.array(
            [errors(mmr.classic_passes(ct, ct, initial=start, seed=n, device=device).transform) for n in range(seeds)]
        )
        default = errors(mmr.register(ct, ct, initial=start, search="global", device=device).transform)
        cells = ["{:.2g} mm, {:.1g} rad".format(*each) for each in (runs[0], np.median(runs, axis=0), default)]
        yield f"Start {number}", *cells[:2], f"{(runs <= LIMITS).all(axis=1).sum()}/{seeds}", cells[2]


def node_rows(ct, device):
    nodes = mmr.classic_nodes(ct, device=device)
    places = map_points(np.linalg.inv(ct.ijk_to_ras), nodes) * ct.spacing_mm
    cells = np.rint((places - places[0]) / ((ct.size * ct.spacing_mm).max() / 8))
    lps = np.array([-7.0, -7, 7])
    for name, signs in {"+7": 1, "Alternating": 1 - 2 * (cells.sum(axis=1, keepdims=True) % 2), "-7": -1}.items():
        published, tuned, start = (
            mmr.classic_passes(ct, ct, "nodes", displacements=signs * lps, constants=constants, device=device)
            for constants in (None, TUNED, STILL)
        )
        # The default has no such nodes to start from, so it gets the CT as that start sees it.
        seen = mmr.resample(ct, start.transform, interpolation="cubic", device=device)
        found = mmr.register(ct, seen, model="deformable", device=device).transform
        left = (published.displacements[-1], tuned.displacements[-1], start.transform(found(nodes)) - nodes)
        yield name, str(len(nodes)), *(f"{np.square(each).mean():.2g}" for each in left)


def show(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("ct", nargs="?", type=Path, help="an axial CT; without one, a phantom is generated")
    parser.add_argument("--thesis-grid", action="store_true", help=on_thesis_grid.__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="of the rigid pass's samples")
    parser.add_argument("--only", choices=("rigid", "nodes"))
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    ct = mmr.read_volume(arguments.ct) if arguments.ct else phantom("ct")
    ct = on_thesis_grid(ct) if arguments.thesis_grid else ct
    print(f"{ct}\n")
    if arguments.only != "nodes":
        header = ("Largest error", "Classic", "Median over seeds", "Within {} mm and {} rad".format(*LIMITS), "Default")
        show(header, rigid_rows(ct, arguments.seeds, arguments.device))
    if arguments.only != "rigid":
        show(("Mean square error", "Nodes", "Classic", "Tuned", "Default"), node_rows(ct, arguments.device))


if __name__ == "__main__":
    main()
