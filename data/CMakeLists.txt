dyseg_add_layer(data
  color.cpp contact_sheet.cpp dataset.cpp demo_scenes.cpp field.cpp image_file.cpp label_file.cpp layouts.cpp list_file.cpp
  loader.cpp palette.cpp paths.cpp pixel_feed.cpp pixel_source.cpp preview.cpp raster_file.cpp sample.cpp spool.cpp
  survey.cpp survey_cache.cpp text_file.cpp transform.cpp
  annotations/draw.cpp annotations/import.cpp annotations/parse.cpp
  codecs/bmp.cpp codecs/headers.cpp codecs/in_memory.cpp codecs/jpeg.cpp codecs/png.cpp codecs/tiff_decoder.cpp
  codecs/tiff_encoder.cpp
  transforms/placement.cpp transforms/scaling.cpp transforms/values.cpp)
# Colour operations truncate, so a fused multiply-add would move some pixels one level away from Pillow's.
set_source_files_properties(color.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(dyseg_data PRIVATE
  third_party::opencv_core third_party::opencv_imgproc third_party::stb PNG::PNG JPEG::JPEG TIFF::TIFF Threads::Threads
  nlohmann_json::nlohmann_json Iconv::Iconv)
