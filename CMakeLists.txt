cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(MultiModalReg)

# The address is a placeholder, here and in Resources/MultiModalReg.json. The Extensions Index reads these lines as
# text, so each spells it out.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerMultiModalReg")
set(EXTENSION_CONTRIBUTORS "The MultiModalReg developers")
set(EXTENSION_DESCRIPTION "Aligns PET, CT, MR and ultrasound volumes from any starting pose, on the CPU or an NVIDIA GPU, and says when it is unsure.")
set(EXTENSION_ICONURL "https://example.org/SlicerMultiModalReg/raw/main/Resources/Icons/MultiModalReg.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerMultiModalReg/raw/main/Resources/Screenshots/panel.png")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(MultiModalReg)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
