file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER sources EXCLUDE REGEX "^(onnx|weights/fetch)/")
dyseg_add_layer(engine ${sources})
target_link_libraries(dyseg_engine PRIVATE
  Eigen3::Eigen nlohmann_json::nlohmann_json third_party::opencv_core third_party::nettle ZLIB::ZLIB)

dyseg_add_part(fetch weights/fetch/download.cpp weights/fetch/unpack.cpp)
target_link_libraries(dyseg_fetch PRIVATE CURL::libcurl LibArchive::LibArchive)

if(ONNX_FOUND)
  dyseg_add_part(onnx
    onnx/export.cpp onnx/graph.cpp onnx/preprocessing.cpp onnx/probes.cpp onnx/quantizing.cpp onnx/rewriting.cpp onnx/steps.cpp)
  target_link_libraries(dyseg_onnx PRIVATE ONNX::onnx third_party::opencv_core)
  target_compile_definitions(dyseg_onnx PRIVATE DYSEG_VERSION="${PROJECT_VERSION}")
endif()
