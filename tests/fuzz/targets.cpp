// libFuzzer's entry into the parsers that dyseg has of its own. DYSEG_FUZZ names one. Refusing an input is fine;
// a crash, a hang, a large allocation or any exception but dyseg's own is a finding.
#include <map>
#include <sstream>

#include <sys/mman.h>
#include <unistd.h>

#include <dyseg/data/annotations/painting.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/datasets/lists/list_file.h>
#include <dyseg/data/images/stacks/tiff_axes.h>
#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {
namespace {

std::string as_file(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    std::abort();
  return fmt::format("/proc/self/fd/{}", descriptor);
}

void draw(AnnotationFile file) {
  for (const Annotation& annotation : file.annotations) {
    if (annotation.size.width > 256 || annotation.size.height > 256) continue;
    Painter([](const std::string&) { return 1; }, true)
        .paint(annotation, annotation.size.empty() ? cv::Size(16, 16) : annotation.size, file);
  }
}

void class_tables(std::string_view bytes) {
  ClassTable::parse(lines_of(std::string(bytes)),
                    std::array{"labelmap.txt", "_classes.csv", "labels.txt"}[bytes.size() % 3]);
}

void nnunet_labels(std::string_view bytes) { ClassTable::parse(lines_of(std::string(bytes)), "dataset.json"); }

void bmp(std::string_view bytes) {
  if (!bytes.starts_with("BM")) return;
  RasterReader reader(as_file(bytes));
  if (reader.size().area() < 1 << 20) reader.next(reader.size().height);
}

void nifti(std::string_view bytes) {
  const std::string file = as_file(bytes);
  clear_decoded_cache();
  reading(file, [&] {
    const auto volume = open_nifti(file, static_cast<SlicePlane>(bytes.size() % 3), 2);
    const auto slice = volume->open_slice(volume->count() - 1);
    if (slice->working_bytes > 1 << 22) return;
    cv::Mat rows(slice->header.size, slice->header.type);
    slice->read(rows);
  });
}

void tiff_axes(std::string_view bytes) {
  reading("input", [&] {
    const TiffAxes axes = TiffAxes::parse(std::string(bytes), bytes.size() % 2 == 0 ? 1 : 3);
    axes.page_of(axes.depth * axes.frames - 1, axes.channels - 1);
    axes.spacing(2, 0);
    if (axes.planes() < 1000) axes.describe_result({{2, 3}});
  });
}

void file_parts(std::string_view bytes) {
  const FilePart part = FilePart::parse(std::string(bytes));
  if (!bytes.starts_with(part.file) || part.window_in(1).empty()) std::abort();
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
      {"classes", dyseg::class_tables},
      {"nnunet", dyseg::nnunet_labels},
      {"bmp", dyseg::bmp},
      {"nifti", dyseg::nifti},
      {"axes", dyseg::tiff_axes},
      {"parts", dyseg::file_parts},
      {"cvat", [](std::string_view bytes) { dyseg::draw(dyseg::parse_cvat(std::string(bytes), "input")); }},
      {"yolo",
       [](std::string_view bytes) {
         dyseg::draw(dyseg::parse_yolo(dyseg::lines_of(std::string(bytes)), {"a", "b"}, "input"));
       }},
      {"annotations", [](std::string_view bytes) {
         std::stringbuf json{std::string(bytes)};
         dyseg::draw(dyseg::parse_annotations(json, "input"));
       }}}.at(chosen == nullptr ? "pickle" : chosen);
  try {
    target({data, size});
  } catch (const dyseg::InputError&) {
    return 0;
  }
  return 0;
}
