cmake_minimum_required(VERSION 3.25)
project(smooth_abs LANGUAGES CXX)

find_package(dyseg REQUIRED)

dyseg_add_plugin(smooth_abs smooth_abs.cpp)  # Files with kernels go here, and are compiled for CUDA too.
target_sources(smooth_abs PRIVATE loss.cpp model.cpp)

add_executable(check_smooth_abs check.cpp)
target_link_libraries(check_smooth_abs PRIVATE smooth_abs)
