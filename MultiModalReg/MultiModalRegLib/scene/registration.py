"""Registering one volume node to another."""

from dataclasses import dataclass, field

from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..geometry.volume import Volume
from ..io.files import FilePath
from ..registration.result import Result, Verdict
from ..transforms.linear import LinearTransform
from ..transforms.sampling import jacobian
from .fusion import copy_look, give_jacobian_look
from .inputs import Inputs, Request
from .mappings import node_of
from .nodes import Node, in_scene, name_of
from .placement import apply, checked_result, install, is_applied, put_back
from .records import Record
from .volumes import add_volume, check_unchanged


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

    def write_report(self, path: FilePath) -> None:
        """Write a report as one ``.html`` file, with a ``.json`` file beside it. Existing ones are replaced."""
        from ..report.registration import write_report

        # Nodes stay unnamed, since Slicer names them after DICOM headers.
        write_report(self.result, *self._job.volumes(), path)


class RegistrationJob:
    """Make it and ``finish`` it on the main thread; ``run`` it on any. Nothing in the scene changes before the end."""

    def __init__(self, request: Request, resample: bool = False, jacobian: bool = False) -> None:
        self.request = request
        self.installed = False
        self._inputs = Inputs(request)
        self._wants_resampled, self._wants_jacobian = resample, jacobian
        self._resampled: Volume | None = None
        self._jacobian: Volume | None = None

    def run(self, progress: ProgressCallback | None = None, cancel: CancelCallback | None = None) -> Result:
        inputs, report = self._inputs, Progress(progress, cancel)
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
        return self._inputs.displayed_fixed(Progress())[0], self._inputs.moving.displayed()

    def finish(self, result: Result) -> SceneRegistration:
        """Apply the result, unless it has failed."""
        node = node_of(self._inputs.from_parent(result.transform))
        Record.of(result, self._inputs.moving_mask_centre).write(node)
        registration = SceneRegistration(result, node, self)
        if result.verdict != Verdict.FAILED:
            registration.apply()
        return registration

    def install(self, registration: SceneRegistration) -> None:
        inputs, scene, fixed, moving = self._inputs, self.request.scene, self.request.fixed, self.request.moving
        check_unchanged(scene, fixed, inputs.fixed)
        check_unchanged(scene, moving, inputs.moving)
        name = f"{name_of(moving)} to {name_of(fixed)}"
        parent = inputs.result_parent()
        install(scene, registration.transform_node, name, parent, fixed, moving, self.request.followers)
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
