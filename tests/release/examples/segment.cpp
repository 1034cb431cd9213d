// Prints how many pixels of an image each class has.
#include <opencv2/core.hpp>

#include <dyseg/engine/predictor.h>

int main(int argc, char** argv) try {
  if (argc != 3) throw dyseg::InputError("usage: segment MODEL IMAGE");
  const dyseg::Predictor predictor(argv[1]);
  const cv::Mat mask = predictor(dyseg::read_bgr(argv[2]));  // Or cv::imread().
  int id = 0;
  for (const auto& name : predictor.class_names()) fmt::print("{}: {}\n", name, cv::countNonZero(mask == id++));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
