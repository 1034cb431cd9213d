cmake_minimum_required(VERSION 3.25)
project(fetching LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(dyseg GIT_REPOSITORY ${DYSEG_URL} GIT_TAG ${DYSEG_COMMIT})
FetchContent_MakeAvailable(dyseg)

set(examples ${dyseg_SOURCE_DIR}/examples)
dyseg_add_plugin(smooth_abs ${examples}/custom_op/smooth_abs.cpp)
add_executable(check_smooth_abs ${examples}/custom_op/check.cpp)
target_link_libraries(check_smooth_abs PRIVATE smooth_abs)
add_executable(segment ${examples}/segment.cpp)
target_link_libraries(segment PRIVATE dyseg::predictor)
