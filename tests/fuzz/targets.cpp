// libFuzzer's entry into the parsers that dyseg has of its own. DYSEG_FUZZ names one. Refusing an input is fine;
// a crash, a hang, a large allocation or any exception but dyseg's own is a finding.
#include <map>

#include <sys/mman.h>
#include <unistd.h>

#include <dyseg/data/annotations/annotation.h>
#include <dyseg/data/datasets/list_file.h>
#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {
namespace {

std::string as_file(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    std::abort();
  return fmt::format("/proc/self/fd/{}", descriptor);
}

void annotations(std::string_view bytes) {
  for (const Annotation& annotation : parse_annotations(std::string(bytes), "input").annotations) {
    if (annotation.size.width > 256 || annotation.size.height > 256) continue;
    cv::Mat ids = cv::Mat::zeros(annotation.size.empty() ? cv::Size(16, 16) : annotation.size, CV_16U);
    for (const Region& region : annotation.regions) draw_region(region, 1, ids);
  }
}

void lists(std::string_view bytes) {
  read_list_file(as_file(bytes), "root", bytes.size() % 4 == 0 ? Labels::Ignored : Labels::Required).require_complete();
}

}  // namespace
}  // namespace dyseg

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {  // NOLINT(readability-identifier-naming)
  static const char* const chosen = std::getenv("DYSEG_FUZZ");
  using Target = void (*)(std::string_view);
  static const Target target = std::map<std::string, Target>{
      {"pickle", [](std::string_view bytes) { dyseg::read_pdparams(dyseg::as_file(bytes)); }},
      {"safetensors", [](std::string_view bytes) { dyseg::read_safetensors(dyseg::as_file(bytes)); }},
      {"lists", dyseg::lists},
      {"annotations",
       dyseg::annotations}}.at(chosen == nullptr ? "pickle" : chosen);
  try {
    target({data, size});
  } catch (const dyseg::InputError&) {
    return 0;
  }
  return 0;
}
