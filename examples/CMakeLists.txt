# Builds all examples against an installed dyseg:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build-examples
cmake_minimum_required(VERSION 3.25)
project(dyseg_examples LANGUAGES CXX)

find_package(dyseg REQUIRED)

add_executable(train_by_hand train_by_hand.cpp)
target_link_libraries(train_by_hand PRIVATE dyseg::dyseg)

add_executable(segment segment.cpp)
target_link_libraries(segment PRIVATE dyseg::predictor)

add_executable(train_job train_job.cpp)
target_link_libraries(train_job PRIVATE dyseg::dyseg)

add_subdirectory(custom_op)
add_subdirectory(small_unet)
