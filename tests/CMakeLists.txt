find_package(GTest REQUIRED)
add_compile_options(-O0)  # Tests are long to optimise, and the time goes into the library.

add_library(dyseg_test_support STATIC support/image_writers.cpp support/support.cpp)
target_include_directories(dyseg_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(dyseg_test_support PRIVATE DYSEG_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(dyseg_test_support PUBLIC dyseg GTest::gmock GTest::gtest_main third_party::opencv_core
  third_party::opencv_imgproc nlohmann_json::nlohmann_json PNG::PNG JPEG::JPEG TIFF::TIFF third_party::webp third_party::nifti2 ZLIB::ZLIB)

# dyseg_add_test(<name> <label> <source>...): one program, with one ctest entry per test in it.
include(GoogleTest)
function(dyseg_add_test name label)
  add_executable(${name}_test ${ARGN})
  target_link_libraries(${name}_test PRIVATE dyseg_test_support)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  dyseg_precompile(${name}_test ${with_files} <gmock/gmock.h> <gtest/gtest.h>)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS ${label} TIMEOUT 600 ${test_properties})
endfunction()

dyseg_add_test(framework core
  framework/memory/allocator_test.cpp framework/graph/autograd_test.cpp framework/graph/trace_test.cpp framework/support/card_notes_test.cpp framework/gradcheck_test.cpp
  framework/launch_test.cpp framework/ranks/machine_test.cpp framework/module_test.cpp framework/memory/pool_layout_test.cpp
  framework/registry_test.cpp framework/tensor_test.cpp framework/weights/weight_files_test.cpp)
dyseg_add_test(ops core
  ops/cpu_bf16_test.cpp ops/fast_path_test.cpp ops/loss_test.cpp ops/op_table_test.cpp ops/special_cases_test.cpp ops/training_test.cpp)
dyseg_add_test(data core
  data/annotations/parsers_test.cpp data/datasets/dataset_test.cpp data/datasets/text_test.cpp data/images/formats_test.cpp
  data/images/image_file_test.cpp data/images/value_range_test.cpp data/polygons/polygons_test.cpp
  data/images/parts_test.cpp data/images/nifti_test.cpp data/images/tiff_stack_test.cpp data/loading/sampler_test.cpp
  data/objects/objects_test.cpp data/transforms/transform_test.cpp)
dyseg_add_test(models job models/segmenters/pspnet_test.cpp models/segmenters/zoo_test.cpp)
dyseg_add_test(engine core
  engine/config/config_test.cpp engine/weights/download_test.cpp engine/eval/evaluation_test.cpp engine/train/optimizer_groups_test.cpp
  engine/cpu_bfloat16_test.cpp engine/jobs_test.cpp engine/tasks/task_test.cpp engine/jobs/preparing_test.cpp
  engine/predictor_test.cpp engine/weights/pretrained_test.cpp support/web_server.cpp)
dyseg_add_test(networks networks engine/infer/tiling_test.cpp engine/train/method_test.cpp)
target_link_libraries(engine_test PRIVATE LibArchive::LibArchive)
add_dependencies(engine_test dyseg_parts)

add_library(dyseg_program_support STATIC tools/program.cpp)
target_link_libraries(dyseg_program_support PUBLIC dyseg_test_support)
target_compile_definitions(dyseg_program_support
  PRIVATE DYSEG_PROGRAM="$<TARGET_FILE:dyseg_program>" PUBLIC DYSEG_MPIRUN="${MPIEXEC_EXECUTABLE}")
add_dependencies(dyseg_program_support dyseg_program)
dyseg_add_test(program job
  tools/budget_test.cpp tools/cpu_bf16_test.cpp tools/data_tools_test.cpp tools/distillation_test.cpp tools/fault_test.cpp tools/infer_test.cpp tools/init_test.cpp tools/lost_files_test.cpp tools/lost_work_test.cpp tools/machine_test.cpp
  tools/memory_property_test.cpp tools/memory_test.cpp tools/plugin_test.cpp tools/promises_test.cpp
  tools/models_test.cpp tools/multilabel_test.cpp tools/rasters_test.cpp tools/report_test.cpp tools/semi_supervised_test.cpp tools/train_test.cpp
  tools/objects_test.cpp tools/scenes_test.cpp tools/splits_test.cpp tools/video_test.cpp tools/volumes_test.cpp tools/wrong_result_test.cpp)
target_link_libraries(program_test PRIVATE dyseg_program_support)
# tests/package/run.sh builds the examples as a user would. Here they meet the project's warnings and linters.
set(examples ${PROJECT_SOURCE_DIR}/examples)
dyseg_add_plugin(smooth_abs ${examples}/custom_op/smooth_abs.cpp)
target_sources(smooth_abs PRIVATE ${examples}/custom_op/loss.cpp ${examples}/custom_op/model.cpp)
dyseg_add_plugin(small_unet ${examples}/small_unet/small_unet.cpp)
add_library(example_programs OBJECT ${examples}/train_job.cpp ${examples}/custom_op/check.cpp ${examples}/segment.cpp ${examples}/train_by_hand.cpp)
target_link_libraries(example_programs PRIVATE dyseg::predictor)
add_dependencies(program_test small_unet smooth_abs)
set_source_files_properties(tools/memory_test.cpp PROPERTIES COMPILE_DEFINITIONS DYSEG_UNET="$<TARGET_FILE:small_unet>")
set_source_files_properties(tools/plugin_test.cpp framework/cuda/model_test.cpp
  PROPERTIES COMPILE_DEFINITIONS DYSEG_PLUGIN="$<TARGET_FILE:smooth_abs>")
if(TARGET dyseg_onnx)
  target_sources(engine_test PRIVATE engine/onnx/export_test.cpp)
  set_source_files_properties(engine/tasks/task_test.cpp tools/cpu_bf16_test.cpp PROPERTIES COMPILE_DEFINITIONS DYSEG_HAS_ONNX)
  add_executable(op_forms parity/op_forms.cpp)
  target_link_libraries(op_forms PRIVATE dyseg_test_support)
  set_target_properties(op_forms PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
if(TARGET dyseg_mpi)
  target_sources(program_test PRIVATE tools/ranks_test.cpp)
  add_executable(background_sums framework/ranks/background_sums.cpp)
  target_link_libraries(background_sums PRIVATE dyseg)
  add_dependencies(program_test background_sums)
  set_source_files_properties(tools/ranks_test.cpp
    PROPERTIES COMPILE_DEFINITIONS DYSEG_BACKGROUND_SUMS="$<TARGET_FILE:background_sums>")
endif()

foreach(name IN ITEMS backbone_features unimatch_steps)
  add_executable(${name} parity/${name}.cpp)
  target_link_libraries(${name} PRIVATE dyseg third_party::opencv_core)
endforeach()

# Compiled in every build, so that it cannot rot. tests/fuzz/run.sh links and runs it.
add_library(fuzz_targets OBJECT fuzz/targets.cpp)
target_link_libraries(fuzz_targets PRIVATE dyseg_headers third_party::opencv_core)

add_test(NAME LocalGpus.DecideTheArchitectures
  COMMAND ${CMAKE_COMMAND} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/local_gpus -P ${CMAKE_CURRENT_SOURCE_DIR}/framework/cuda/local_gpus_test.cmake)

add_custom_target(sanitized_tests DEPENDS framework_test ops_test data_test engine_test)
if(DYSEG_HAS_CUDA AND DYSEG_STAND_INS)
  set(test_properties ENVIRONMENT STAND_IN_GPUS=1 TIMEOUT 2400)
  dyseg_add_test(stand_in cuda-host
    framework/cuda/attention_test.cpp framework/cuda/backend_test.cpp framework/cuda/capture_test.cpp framework/cuda/job_test.cpp framework/cuda/kernel_test.cpp framework/cuda/machine_test.cpp
    framework/cuda/model_test.cpp framework/cuda/replay_test.cpp framework/cuda/step_test.cpp)
  target_link_libraries(stand_in_test PRIVATE dyseg_program_support stand_in_runtime)
  add_dependencies(stand_in_test smooth_abs)
  add_dependencies(sanitized_tests stand_in_test)
  gtest_discover_tests(ops_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_FILTER *OnCuda TEST_PREFIX StandIn.
    PROPERTIES LABELS cuda-host ${test_properties} FAIL_REGULAR_EXPRESSION SKIPPED)
elseif(DYSEG_HAS_CUDA)
  dyseg_add_test(cuda_plan cuda-host framework/cuda/plan_test.cpp)
  target_link_libraries(cuda_plan_test PRIVATE third_party::cuda ${CMAKE_DL_LIBS})
  target_compile_definitions(cuda_plan_test PRIVATE DYSEG_DRIVER_STUB="${CUDAToolkit_LIBRARY_DIR}/stubs/libcuda.so")
endif()
