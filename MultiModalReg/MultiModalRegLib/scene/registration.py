"""Registering one volume node to another."""

import uuid
from dataclasses import dataclass, field

from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..geometry.volume import Volume
from ..io.files import FilePath
from ..registration.result import Result, Verdict
from ..transforms.linear import LinearTransform
from ..transforms.sampling import jacobian
from .corrections import is_corrected, note_found
from .error_maps import ErrorMap, add_error_map, error_map_of, stored_error_map
from .fusion import copy_look, give_jacobian_look
from .inputs import Inputs, Request
from .mappings import node_of
from .nodes import Node, in_scene, name_of, quoted
from .outputs import checked_output, refill
from .placement import apply, checked_result, install, is_applied, put_back
from .places import note_places
from .records import Record
from .volumes import add_volume, check_unchanged

_STAMP = "MultiModalReg.Run"
"""On a result: tells the runs apart that have used one node as their output."""


@dataclass(eq=False)
class SceneRegistration:
    """What ``SceneLogic.register`` returns."""

    result: Result
    """The engine's result. Its transform maps world points of the fixed volume to the moving volume at its start."""
    transform_node: Node
    """Joins the scene when the result is first applied."""
    _job: "RegistrationJob" = field(repr=False)
    resampled_node: Node = None
    jacobian_node: Node = None

    @property
    def fixed_node(self) -> Node:
        return self._job.request.fixed

    @property
    def moving_node(self) -> Node:
        return self._job.request.moving

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def reasons(self) -> tuple[str, ...]:
        return self.result.reasons

    @property
    def installed(self) -> bool:
        """False for a failed result, until ``apply``."""
        return self._job.installed

    @property
    def current(self) -> bool:
        """Whether its node is in the scene and still holds this result: not corrected, and not replaced by another."""
        node = self.transform_node
        own = in_scene(self._job.request.scene, node) and node.GetAttribute(_STAMP) == self._job.stamp
        return own and not is_corrected(node)

    @property
    def applied(self) -> bool:
        return in_scene(self._job.request.scene, self.transform_node) and is_applied(self.transform_node)

    def apply(self) -> None:
        """Display the moving volume aligned, whatever the verdict."""
        if self._job.installed:
            apply(checked_result(self._job.request.scene, self.transform_node))
        else:
            self._job.install(self)

    def put_back(self) -> None:
        """Display the moving volume where it was before."""
        if self.applied:
            put_back(self.transform_node)

    def write_report(self, path: FilePath, *, title: str = "") -> None:
        """Write a report as one ``.html`` file, with a ``.json`` file beside it. Existing ones are replaced."""
        from ..report.registration import write_report

        # Nodes stay unnamed, since Slicer names them after DICOM headers.
        write_report(self.result, *self._job.volumes(), path, title=title)


class ErrorMapJob:
    """Make it and ``finish`` it on the main thread; ``run`` it on any."""

    def __init__(self, registration: SceneRegistration) -> None:
        self._registration, self._job = registration, registration._job
        self._check()

    def run(self, progress: ProgressCallback | None = None, cancel: CancelCallback | None = None) -> ErrorMap:
        Progress(progress, cancel)(0, "Mapping the error")
        return error_map_of(self._registration.result, *self._job.volumes())

    def finish(self, errors: ErrorMap) -> Node:
        self._check()
        node = self._registration.transform_node
        return stored_error_map(node) or add_error_map(node, errors, self._job.inputs.world_to_parent)

    def _check(self) -> None:
        if not self._registration.current:
            name = quoted(self._registration.transform_node)
            raise InputError(f"{name} is not in the scene as its run left it, so it has no error map. Register again.")


class RegistrationJob:
    """Make it and ``finish`` it on the main thread; ``run`` it on any. Nothing in the scene changes before the end."""

    def __init__(self, request: Request, resample: bool = False, jacobian: bool = False) -> None:
        self.request = request
        self.installed = False
        self.stamp = uuid.uuid4().hex
        self.inputs = Inputs(request)
        self._wants_resampled, self._wants_jacobian = resample, jacobian
        self._resampled: Volume | None = None
        self._jacobian: Volume | None = None

    def run(self, progress: ProgressCallback | None = None, cancel: CancelCallback | None = None) -> Result:
        inputs, report = self.inputs, Progress(progress, cancel)
        share = 0.9 if self._wants_resampled or self._wants_jacobian else 1
        result = inputs.register(inputs.moving, report.part(0, share))
        if self._wants_resampled:
            report(share, "Resampling")
            self._resampled = inputs.moving.resampled(inputs.fixed, result.transform, result.device, report)
        if self._wants_jacobian:
            report(0.95, "Mapping the Jacobian")
            self._jacobian = jacobian(result.transform, inputs.displayed_fixed(report)[0], device=result.device)
        report(1, "Done")
        return result

    def volumes(self) -> tuple[Volume, Volume]:
        """The fixed and the moving volume as the engine sees them, wherever their nodes have gone since."""
        return self.inputs.displayed_fixed(Progress())[0], self.inputs.moving.displayed()

    def finish(self, result: Result) -> SceneRegistration:
        """Apply the result, unless it has failed."""
        node = node_of(self.inputs.from_parent(result.transform))
        self._describe(node, result)
        registration = SceneRegistration(result, node, self)
        if result.verdict != Verdict.FAILED:
            registration.apply()
        return registration

    def install(self, registration: SceneRegistration) -> None:
        inputs, request, result = self.inputs, self.request, registration.result
        scene, fixed, moving = request.scene, request.fixed, request.moving
        check_unchanged(scene, fixed, inputs.fixed)
        check_unchanged(scene, moving, inputs.moving)
        parent = inputs.result_parent()
        if request.output is not None:
            registration.transform_node = checked_output(scene, request.output, fixed, moving)
            refill(request.output, inputs.from_parent(result.transform), request.options.model)
            self._describe(request.output, result)
        node, name = registration.transform_node, f"{name_of(moving)} to {name_of(fixed)} ({request.options.model})"
        install(scene, node, name, parent, fixed, moving, request.followers)
        note_found(node, request.initial if request.corrected and in_scene(scene, request.initial) else None)
        name = name_of(node)
        self.installed = True
        if self._resampled is not None:
            registration.resampled_node = add_volume(
                scene, self._resampled, f"{name} resampled", fixed.GetParentTransformNode(), inputs.moving.labels
            )
            copy_look(moving, registration.resampled_node)
        if self._jacobian is not None:
            # It lies where the result starts: on the fixed volume's own grid, or under a warp on the displayed one.
            grid = inputs.fixed.volume if isinstance(inputs.fixed.to_world, LinearTransform) else self._jacobian
            values = Volume(self._jacobian.array, grid.ijk_to_ras)
            registration.jacobian_node = add_volume(scene, values, f"{name} Jacobian", parent)
            give_jacobian_look(registration.jacobian_node)
        self._resampled = self._jacobian = None

    def _describe(self, node: Node, result: Result) -> None:
        Record.of(result, self.inputs.moving_mask_centre).write(node)
        note_places(node, result, self.inputs.world_to_parent)
        node.SetAttribute(_STAMP, self.stamp)
