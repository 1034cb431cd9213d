dyseg_add_layer(data
  images/color.cpp check/contact_sheet.cpp datasets/dataset.cpp datasets/demo_scenes.cpp planes/field.cpp images/image_file.cpp images/label_file.cpp datasets/layouts.cpp datasets/list_file.cpp
  loading/loader.cpp images/palette.cpp datasets/paths.cpp loading/pixel_feed.cpp planes/pixel_source.cpp planes/preview.cpp images/raster_file.cpp images/sample.cpp planes/spool.cpp
  check/survey.cpp check/survey_cache.cpp datasets/text_file.cpp transforms/transform.cpp
  annotations/draw.cpp annotations/import.cpp annotations/parse.cpp
  images/codecs/bmp.cpp images/codecs/headers.cpp images/codecs/in_memory.cpp images/codecs/jpeg.cpp images/codecs/png.cpp images/codecs/tiff_decoder.cpp
  images/codecs/tiff_encoder.cpp
  transforms/placement.cpp transforms/scaling.cpp transforms/values.cpp)
# Colour operations truncate, so a fused multiply-add would move some pixels one level away from Pillow's.
set_source_files_properties(images/color.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(dyseg_data PRIVATE
  third_party::opencv_core third_party::opencv_imgproc third_party::stb PNG::PNG JPEG::JPEG TIFF::TIFF Threads::Threads
  nlohmann_json::nlohmann_json Iconv::Iconv)
