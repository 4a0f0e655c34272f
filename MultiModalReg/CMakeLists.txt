set(MODULE_NAME MultiModalReg)

# "python Testing/extension/update_lists.py" rewrites both lists.
set(MODULE_PYTHON_SCRIPTS
  MultiModalReg.py
  MultiModalRegLib/__init__.py
  MultiModalRegLib/__main__.py
  MultiModalRegLib/batch/__init__.py
  MultiModalRegLib/batch/cluster.py
  MultiModalRegLib/batch/execution.py
  MultiModalRegLib/batch/fingerprints.py
  MultiModalRegLib/batch/manifest.py
  MultiModalRegLib/batch/migration.py
  MultiModalRegLib/batch/rows.py
  MultiModalRegLib/batch/store.py
  MultiModalRegLib/batch/summary.py
  MultiModalRegLib/batch/summary_page.py
  MultiModalRegLib/batch/tasks.py
  MultiModalRegLib/classic/__init__.py
  MultiModalRegLib/classic/constants.py
  MultiModalRegLib/classic/greys.py
  MultiModalRegLib/classic/nodes.py
  MultiModalRegLib/classic/nonrigid.py
  MultiModalRegLib/classic/passes.py
  MultiModalRegLib/classic/preset.py
  MultiModalRegLib/classic/rigid.py
  MultiModalRegLib/classic/sites.py
  MultiModalRegLib/cli/__init__.py
  MultiModalRegLib/cli/apply.py
  MultiModalRegLib/cli/batch.py
  MultiModalRegLib/cli/capture.py
  MultiModalRegLib/cli/demo.py
  MultiModalRegLib/cli/ellipses.py
  MultiModalRegLib/cli/flags.py
  MultiModalRegLib/cli/landscape.py
  MultiModalRegLib/cli/mosaic.py
  MultiModalRegLib/cli/register.py
  MultiModalRegLib/cli/series.py
  MultiModalRegLib/cli/studies.py
  MultiModalRegLib/cli/terminal.py
  MultiModalRegLib/cli/transform_flags.py
  MultiModalRegLib/cli/undo.py
  MultiModalRegLib/compute/__init__.py
  MultiModalRegLib/compute/cache.py
  MultiModalRegLib/compute/cpu.py
  MultiModalRegLib/compute/cpu_build.py
  MultiModalRegLib/compute/cpu_targets.py
  MultiModalRegLib/compute/cuda.py
  MultiModalRegLib/compute/cuda_build.py
  MultiModalRegLib/compute/device.py
  MultiModalRegLib/compute/launchers.py
  MultiModalRegLib/compute/nvidia.py
  MultiModalRegLib/compute/progress.py
  MultiModalRegLib/compute/settings.py
  MultiModalRegLib/compute/source.py
  MultiModalRegLib/errors.py
  MultiModalRegLib/evaluation/__init__.py
  MultiModalRegLib/evaluation/linear_findings.py
  MultiModalRegLib/evaluation/verdict.py
  MultiModalRegLib/geometry/__init__.py
  MultiModalRegLib/geometry/background.py
  MultiModalRegLib/geometry/headers.py
  MultiModalRegLib/geometry/kinds.py
  MultiModalRegLib/geometry/landmarks.py
  MultiModalRegLib/geometry/matrices.py
  MultiModalRegLib/geometry/motions.py
  MultiModalRegLib/geometry/pose_distance.py
  MultiModalRegLib/geometry/rotations.py
  MultiModalRegLib/geometry/volume.py
  MultiModalRegLib/io/__init__.py
  MultiModalRegLib/io/archives.py
  MultiModalRegLib/io/atomic.py
  MultiModalRegLib/io/dicom/__init__.py
  MultiModalRegLib/io/dicom/assembly.py
  MultiModalRegLib/io/dicom/compressed.py
  MultiModalRegLib/io/dicom/derived.py
  MultiModalRegLib/io/dicom/frames.py
  MultiModalRegLib/io/dicom/image_file.py
  MultiModalRegLib/io/dicom/objects.py
  MultiModalRegLib/io/dicom/registration.py
  MultiModalRegLib/io/dicom/scanning.py
  MultiModalRegLib/io/dicom/slices.py
  MultiModalRegLib/io/dicom/source.py
  MultiModalRegLib/io/dicom/stacks.py
  MultiModalRegLib/io/files.py
  MultiModalRegLib/io/formats.py
  MultiModalRegLib/io/itk_images.py
  MultiModalRegLib/io/itk_names.py
  MultiModalRegLib/io/itk_records.py
  MultiModalRegLib/io/mgh.py
  MultiModalRegLib/io/minc.py
  MultiModalRegLib/io/nifti.py
  MultiModalRegLib/io/nifti_forms.py
  MultiModalRegLib/io/notes.py
  MultiModalRegLib/io/other_formats.py
  MultiModalRegLib/io/point_files.py
  MultiModalRegLib/io/tables.py
  MultiModalRegLib/io/tiff.py
  MultiModalRegLib/io/transform_files.py
  MultiModalRegLib/io/transform_parts.py
  MultiModalRegLib/io/undo.py
  MultiModalRegLib/io/volumes.py
  MultiModalRegLib/io/voxels.py
  MultiModalRegLib/jobs/__init__.py
  MultiModalRegLib/jobs/arguments.py
  MultiModalRegLib/jobs/carriage.py
  MultiModalRegLib/jobs/carrying.py
  MultiModalRegLib/jobs/failures.py
  MultiModalRegLib/jobs/inputs.py
  MultiModalRegLib/jobs/job.py
  MultiModalRegLib/jobs/outputs.py
  MultiModalRegLib/jobs/pair.py
  MultiModalRegLib/jobs/patterns.py
  MultiModalRegLib/jobs/stitching.py
  MultiModalRegLib/jobs/transform_inputs.py
  MultiModalRegLib/masks/__init__.py
  MultiModalRegLib/masks/ellipse_files.py
  MultiModalRegLib/masks/ellipses.py
  MultiModalRegLib/masks/regions.py
  MultiModalRegLib/measures/__init__.py
  MultiModalRegLib/measures/ascent.py
  MultiModalRegLib/measures/convergence.py
  MultiModalRegLib/measures/measures.py
  MultiModalRegLib/mosaicing/__init__.py
  MultiModalRegLib/mosaicing/calibration.py
  MultiModalRegLib/mosaicing/compounding.py
  MultiModalRegLib/mosaicing/drift.py
  MultiModalRegLib/mosaicing/graph.py
  MultiModalRegLib/mosaicing/links.py
  MultiModalRegLib/mosaicing/objectives.py
  MultiModalRegLib/mosaicing/optimisers.py
  MultiModalRegLib/mosaicing/options.py
  MultiModalRegLib/mosaicing/overlaps.py
  MultiModalRegLib/mosaicing/pipeline.py
  MultiModalRegLib/mosaicing/pose_graph.py
  MultiModalRegLib/mosaicing/result.py
  MultiModalRegLib/mosaicing/strategies.py
  MultiModalRegLib/mosaicing/verdicts.py
  MultiModalRegLib/mosaicing/views.py
  MultiModalRegLib/panel/__init__.py
  MultiModalRegLib/panel/belongings.py
  MultiModalRegLib/panel/fields.py
  MultiModalRegLib/panel/installation.py
  MultiModalRegLib/panel/mosaic_tab.py
  MultiModalRegLib/panel/observers.py
  MultiModalRegLib/panel/plot.py
  MultiModalRegLib/panel/register_tab.py
  MultiModalRegLib/panel/result_box.py
  MultiModalRegLib/panel/run_bar.py
  MultiModalRegLib/panel/tabs.py
  MultiModalRegLib/panel/views.py
  MultiModalRegLib/panel/widgets.py
  MultiModalRegLib/panel/worker.py
  MultiModalRegLib/phantoms/__init__.py
  MultiModalRegLib/phantoms/fans.py
  MultiModalRegLib/phantoms/torso.py
  MultiModalRegLib/preparation/__init__.py
  MultiModalRegLib/preparation/fan.py
  MultiModalRegLib/preparation/intensity.py
  MultiModalRegLib/preparation/modality.py
  MultiModalRegLib/preparation/prepared.py
  MultiModalRegLib/preparation/pyramid.py
  MultiModalRegLib/preparation/resolutions.py
  MultiModalRegLib/preparation/samples.py
  MultiModalRegLib/preparation/scan.py
  MultiModalRegLib/preparation/shadows.py
  MultiModalRegLib/presets.py
  MultiModalRegLib/registration/__init__.py
  MultiModalRegLib/registration/bending.py
  MultiModalRegLib/registration/deformation.py
  MultiModalRegLib/registration/deformation_findings.py
  MultiModalRegLib/registration/folds.py
  MultiModalRegLib/registration/grids.py
  MultiModalRegLib/registration/initial.py
  MultiModalRegLib/registration/options.py
  MultiModalRegLib/registration/pipeline.py
  MultiModalRegLib/registration/problem.py
  MultiModalRegLib/registration/recipe.py
  MultiModalRegLib/registration/result.py
  MultiModalRegLib/registration/rigidity.py
  MultiModalRegLib/registration/settings.py
  MultiModalRegLib/registration/steering.py
  MultiModalRegLib/report/__init__.py
  MultiModalRegLib/report/charts.py
  MultiModalRegLib/report/document.py
  MultiModalRegLib/report/mosaic.py
  MultiModalRegLib/report/overlays.py
  MultiModalRegLib/report/page.py
  MultiModalRegLib/report/planes.py
  MultiModalRegLib/report/plots.py
  MultiModalRegLib/report/registration.py
  MultiModalRegLib/report/studies.py
  MultiModalRegLib/report/thumbnails.py
  MultiModalRegLib/scene/__init__.py
  MultiModalRegLib/scene/fusion.py
  MultiModalRegLib/scene/inputs.py
  MultiModalRegLib/scene/landmarks.py
  MultiModalRegLib/scene/logic.py
  MultiModalRegLib/scene/mappings.py
  MultiModalRegLib/scene/masks.py
  MultiModalRegLib/scene/mosaics.py
  MultiModalRegLib/scene/nodes.py
  MultiModalRegLib/scene/parameters.py
  MultiModalRegLib/scene/placement.py
  MultiModalRegLib/scene/records.py
  MultiModalRegLib/scene/registration.py
  MultiModalRegLib/scene/samples.py
  MultiModalRegLib/scene/sequences.py
  MultiModalRegLib/scene/tables.py
  MultiModalRegLib/scene/view_poses.py
  MultiModalRegLib/scene/volumes.py
  MultiModalRegLib/search/__init__.py
  MultiModalRegLib/search/agreement.py
  MultiModalRegLib/search/bounds.py
  MultiModalRegLib/search/choice.py
  MultiModalRegLib/search/global_search.py
  MultiModalRegLib/search/linear.py
  MultiModalRegLib/search/metric_choice.py
  MultiModalRegLib/search/multistart.py
  MultiModalRegLib/search/pair.py
  MultiModalRegLib/search/prior.py
  MultiModalRegLib/search/recipe.py
  MultiModalRegLib/search/refinement.py
  MultiModalRegLib/search/scoring.py
  MultiModalRegLib/search/starts.py
  MultiModalRegLib/search/stretch.py
  MultiModalRegLib/studies/__init__.py
  MultiModalRegLib/studies/capture.py
  MultiModalRegLib/studies/landscapes.py
  MultiModalRegLib/studies/mosaic_landscapes.py
  MultiModalRegLib/studies/sweeps.py
  MultiModalRegLib/transforms/__init__.py
  MultiModalRegLib/transforms/base.py
  MultiModalRegLib/transforms/chain.py
  MultiModalRegLib/transforms/deformable.py
  MultiModalRegLib/transforms/dense.py
  MultiModalRegLib/transforms/dicom_files.py
  MultiModalRegLib/transforms/fields.py
  MultiModalRegLib/transforms/files.py
  MultiModalRegLib/transforms/grids.py
  MultiModalRegLib/transforms/inverse.py
  MultiModalRegLib/transforms/linear.py
  MultiModalRegLib/transforms/resampling.py
  MultiModalRegLib/transforms/sampling.py
  MultiModalRegLib/transforms/thin_plate.py
  MultiModalRegLib/transforms/warps.py
  )

set(MODULE_PYTHON_RESOURCES
  MultiModalRegLib/__init__.pyi
  MultiModalRegLib/compute/kernels/ascent.cuh
  MultiModalRegLib/compute/kernels/classic.cu
  MultiModalRegLib/compute/kernels/climb.cu
  MultiModalRegLib/compute/kernels/compound.cu
  MultiModalRegLib/compute/kernels/deform.cu
  MultiModalRegLib/compute/kernels/device.cuh
  MultiModalRegLib/compute/kernels/fans.cu
  MultiModalRegLib/compute/kernels/field.cu
  MultiModalRegLib/compute/kernels/lattice.cu
  MultiModalRegLib/compute/kernels/maths.cuh
  MultiModalRegLib/compute/kernels/moments.cuh
  MultiModalRegLib/compute/kernels/nodes.cuh
  MultiModalRegLib/compute/kernels/parzen.cuh
  MultiModalRegLib/compute/kernels/patches.cuh
  MultiModalRegLib/compute/kernels/pyramid.cu
  MultiModalRegLib/compute/kernels/resample.cu
  MultiModalRegLib/compute/kernels/samples.cu
  MultiModalRegLib/compute/kernels/stacks.cu
  MultiModalRegLib/compute/kernels/two_samples.cuh
  MultiModalRegLib/compute/kernels/voxels.cuh
  MultiModalRegLib/compute/kernels/windows.cuh
  MultiModalRegLib/py.typed
  Resources/Icons/MultiModalReg.png
  Resources/Scripts/batch.py
  Resources/requirements-compiler.txt
  Resources/requirements-gpu-cu13.txt
  Resources/requirements-gpu.txt
  Resources/requirements.txt
  )

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )

# The CPU kernels are taken from the project's wheel, for which pip fetches the compiler.
if(NOT PYTHON_EXECUTABLE)
  find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
  set(PYTHON_EXECUTABLE ${Python3_EXECUTABLE})
endif()
set(wheel_dir ${CMAKE_CURRENT_BINARY_DIR}/wheel)
set(prebuilt MultiModalRegLib/compute/prebuilt)
set(module_dir ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR})
set(kernel_sources ${MODULE_PYTHON_SCRIPTS} ${MODULE_PYTHON_RESOURCES})
list(FILTER kernel_sources INCLUDE REGEX "^MultiModalRegLib/compute/")
add_custom_command(
  OUTPUT kernels.stamp
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${wheel_dir} ${module_dir}/${prebuilt}
  COMMAND ${PYTHON_EXECUTABLE} -m pip install --no-deps --no-compile --target ${wheel_dir} ${PROJECT_SOURCE_DIR}
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${wheel_dir}/${prebuilt} ${module_dir}/${prebuilt}
  COMMAND ${CMAKE_COMMAND} -E touch kernels.stamp
  DEPENDS ${kernel_sources}
  COMMENT "Compiling the CPU kernels"
  VERBATIM
  )
add_custom_target(${MODULE_NAME}Kernels ALL DEPENDS kernels.stamp)
install(
  DIRECTORY ${wheel_dir}/${prebuilt}/
  DESTINATION ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}/${prebuilt}
  COMPONENT RuntimeLibraries
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
