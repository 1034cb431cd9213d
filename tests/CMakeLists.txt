find_package(GTest REQUIRED)
add_compile_options(-O1)  # Tests are long to optimise, and the time goes into the library.

add_library(dyseg_test_support STATIC support/support.cpp)
target_include_directories(dyseg_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(dyseg_test_support PRIVATE DYSEG_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(dyseg_test_support PUBLIC dyseg GTest::gmock GTest::gtest_main third_party::opencv_core)

# dyseg_add_test(<name> <label> <source>...): one program, with one ctest entry per test in it.
include(GoogleTest)
function(dyseg_add_test name label)
  add_executable(${name}_test ${ARGN})
  target_link_libraries(${name}_test PRIVATE dyseg_test_support)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS ${label} TIMEOUT 600)
endfunction()

dyseg_add_test(framework core
  framework/allocator_test.cpp framework/autograd_test.cpp framework/launch_test.cpp framework/module_test.cpp
  framework/registry_test.cpp framework/tensor_test.cpp framework/weight_files_test.cpp)
dyseg_add_test(ops core
  ops/fast_path_test.cpp ops/op_cases.cpp ops/op_table_test.cpp ops/reference.cpp ops/special_cases_test.cpp ops/training_test.cpp)
dyseg_add_test(data core data/dataset_test.cpp data/image_file_test.cpp data/transform_test.cpp)
target_link_libraries(data_test PRIVATE TIFF::TIFF)
dyseg_add_test(models job models/pspnet_test.cpp)
dyseg_add_test(engine core engine/config_test.cpp engine/evaluation_test.cpp)
dyseg_add_test(program job tools/program.cpp tools/infer_test.cpp tools/train_test.cpp)
target_compile_definitions(program_test PRIVATE DYSEG_PROGRAM="$<TARGET_FILE:dyseg_program>")
target_link_libraries(program_test PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(program_test dyseg_program)

if(DYSEG_HAS_CUDA)
  dyseg_add_test(cuda_host cuda-host framework/cuda_plan_test.cpp)
  target_link_libraries(cuda_host_test PRIVATE third_party::cuda)
endif()
