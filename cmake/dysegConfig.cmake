# find_package(dyseg) gives the targets dyseg::dyseg and dyseg::predictor, and the macros of dysegOps.cmake.
include(CMakeFindDependencyMacro)
find_dependency(fmt)
include(${CMAKE_CURRENT_LIST_DIR}/dysegTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/dysegOps.cmake)

# Only <dyseg/engine/predictor.h> needs OpenCV, whose own CMake package would need every module.
find_path(DYSEG_OPENCV_INCLUDE_DIR opencv2/core.hpp PATH_SUFFIXES opencv4)
find_library(DYSEG_OPENCV_LIBRARY opencv_core)
if(DYSEG_OPENCV_INCLUDE_DIR AND DYSEG_OPENCV_LIBRARY AND NOT TARGET dyseg::predictor)
  add_library(dyseg::predictor INTERFACE IMPORTED)
  target_include_directories(dyseg::predictor INTERFACE ${DYSEG_OPENCV_INCLUDE_DIR})
  target_link_libraries(dyseg::predictor INTERFACE dyseg::dyseg ${DYSEG_OPENCV_LIBRARY})
endif()
