dyseg_add_layer(engine
  adversarial.cpp benchmark.cpp best_model.cpp checkpoint.cpp config.cpp data_check.cpp evaluator.cpp forward_pass.cpp
  hub.cpp image_plan.cpp infer_inputs.cpp infer_job.cpp inference.cpp init_job.cpp interrupt.cpp method.cpp metrics.cpp
  metrics_report.cpp model_card.cpp model_file.cpp npy_file.cpp path_check.cpp predictor.cpp pretrained.cpp progress.cpp
  run_folder.cpp segmenter.cpp selfcheck.cpp selfcheck_cases.cpp sliding.cpp tiling.cpp timm_weights.cpp train_log.cpp
  train_plan.cpp train_step.cpp trainee.cpp trainer.cpp weak_to_strong.cpp weight_cache.cpp weight_checks.cpp
  weight_loading.cpp yaml.cpp
  report/chart.cpp report/class_areas.cpp report/event_file.cpp report/html.cpp report/page.cpp report/worst_images.cpp)
target_link_libraries(dyseg_engine PRIVATE
  yaml-cpp::yaml-cpp Eigen3::Eigen nlohmann_json::nlohmann_json third_party::opencv_core ZLIB::ZLIB)

dyseg_add_part(fetch fetch/download.cpp fetch/unpack.cpp)
target_link_libraries(dyseg_fetch PRIVATE CURL::libcurl LibArchive::LibArchive)

if(ONNX_FOUND)
  dyseg_add_part(onnx onnx/export.cpp onnx/graph.cpp onnx/op_forms.cpp onnx/trace.cpp)
  target_link_libraries(dyseg_onnx PRIVATE ONNX::onnx third_party::opencv_core)
  target_compile_definitions(dyseg_onnx PRIVATE DYSEG_VERSION="${PROJECT_VERSION}")
endif()
