dyseg_add_layer(engine
  train/adversarial.cpp jobs/benchmark.cpp runs/best_model.cpp runs/checkpoint.cpp config/config.cpp train/data_check.cpp eval/evaluator.cpp infer/forward_pass.cpp
  weights/hub.cpp infer/image_plan.cpp jobs/infer_inputs.cpp jobs/infer_job.cpp infer/inference.cpp jobs/init_job.cpp support/interrupt.cpp train/method.cpp eval/metrics.cpp
  eval/metrics_report.cpp config/model_card.cpp weights/model_file.cpp infer/npy_file.cpp jobs/path_check.cpp predictor.cpp weights/pretrained.cpp support/progress.cpp
  runs/run_folder.cpp infer/segmenter.cpp jobs/selfcheck.cpp jobs/selfcheck_cases.cpp infer/sliding.cpp infer/tiling.cpp weights/timm_weights.cpp train/train_log.cpp
  train/train_plan.cpp train/train_step.cpp train/trainee.cpp train/trainer.cpp train/weak_to_strong.cpp weights/weight_cache.cpp weights/weight_checks.cpp
  weights/weight_loading.cpp config/yaml.cpp
  report/chart.cpp report/class_areas.cpp report/event_file.cpp report/html.cpp report/page.cpp eval/worst_images.cpp)
target_link_libraries(dyseg_engine PRIVATE
  yaml-cpp::yaml-cpp Eigen3::Eigen nlohmann_json::nlohmann_json third_party::opencv_core ZLIB::ZLIB)

dyseg_add_part(fetch weights/fetch/download.cpp weights/fetch/unpack.cpp)
target_link_libraries(dyseg_fetch PRIVATE CURL::libcurl LibArchive::LibArchive)

if(ONNX_FOUND)
  dyseg_add_part(onnx onnx/export.cpp onnx/graph.cpp onnx/op_forms.cpp onnx/trace.cpp)
  target_link_libraries(dyseg_onnx PRIVATE ONNX::onnx third_party::opencv_core)
  target_compile_definitions(dyseg_onnx PRIVATE DYSEG_VERSION="${PROJECT_VERSION}")
endif()
