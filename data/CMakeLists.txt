dyseg_add_layer(data
  color.cpp color_transforms.cpp dataset.cpp demo_scenes.cpp geometry_transforms.cpp image_file.cpp list_dataset.cpp list_file.cpp
  loader.cpp palette.cpp paths.cpp pixel_feed.cpp text_file.cpp transform.cpp
  codecs/bmp.cpp codecs/jpeg.cpp codecs/png.cpp codecs/tiff.cpp)
# Colour operations truncate, so a fused multiply-add would move some pixels one level away from Pillow's.
set_source_files_properties(color.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
target_link_libraries(dyseg_data PRIVATE
  third_party::opencv_core third_party::opencv_imgproc third_party::stb PNG::PNG JPEG::JPEG TIFF::TIFF Threads::Threads)
