file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
dyseg_add_layer(data ${sources})
# Colour operations truncate, so a fused multiply-add would move some pixels one level away from Pillow's.
# So it would a polygon's edge from pycocotools' or Pillow's.
set_source_files_properties(images/color.cpp annotations/draw.cpp annotations/pillow_rules.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(dyseg_data PRIVATE
  third_party::opencv_core third_party::opencv_imgproc third_party::stb PNG::PNG JPEG::JPEG TIFF::TIFF Threads::Threads
  nlohmann_json::nlohmann_json Iconv::Iconv third_party::webp third_party::webpdemux pugixml::pugixml yaml-cpp::yaml-cpp
  third_party::csv third_party::exif third_party::nettle third_party::nifti2 ZLIB::ZLIB ${CMAKE_DL_LIBS})
