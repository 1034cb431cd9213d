#include <dyseg/data/image_file.h>
#include <dyseg/engine/infer_job.h>
#include <dyseg/engine/progress.h>
#include <dyseg/framework/files.h>
#include <dyseg/framework/log.h>
#include <dyseg/framework/text.h>

namespace dyseg {
namespace {

/// 0.6 of the image and 0.4 of the class colour.
cv::Mat overlay(const cv::Mat& image, const cv::Mat& ids, const Palette& palette) {
  cv::Mat blended(image.size(), CV_8UC3);
  const size_t channels = image.channels();
  const auto* id = ids.ptr<uint16_t>();
  const size_t pixels = image.total();
  for (size_t p = 0; p < pixels; ++p) {
    for (size_t c = 0; c < 3; ++c) {
      const int own = image.data[p * channels + (channels == 1 ? 0 : c)];
      blended.data[3 * p + c] = static_cast<uint8_t>((6 * own + 4 * palette[id[p]][c] + 5) / 10);
    }
  }
  return blended;
}

/// NumPy's format, version 1: a signature, a 16-bit header length, then a header padded so that the data is aligned.
void write_logits(const std::string& path, const Tensor& logits) {
  constexpr std::string_view kSignature("\x93NUMPY\x01\x00", 8);
  constexpr uint16_t kHeaderBytes = 128 - kSignature.size() - sizeof(uint16_t);
  const std::string header = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}, {}), }}",
                                         logits.size(1), logits.size(2), logits.size(3));
  OutputFile file(path);
  file.write(kSignature);
  file.write(&kHeaderBytes, sizeof kHeaderBytes);
  file.write(fmt::format("{:<{}}\n", header, kHeaderBytes - 1));
  file.write(logits.to_vector().data(), logits.bytes());
  file.commit();
}

}  // namespace

void infer_files(const Model& model, const std::vector<InferInput>& inputs, const InferenceOptions& options,
                 const InferOutputs& outputs) {
  const Transforms transforms(model.card.transforms);
  const Palette palette = class_palette(model.network->num_classes());
  const auto segment = [&](const InferInput& input) {
    const cv::Mat image = read_image(input.path, model.network->in_channels());
    Sample sample{image};
    transforms.apply_before_normalization(sample, RandomKey(0));
    const Logits logits = predict_logits(model, sample, options);
    const cv::Mat ids = to_class_ids(logits);
    write_label(fmt::format("{}/{}/{}.png", outputs.save_dir, kMaskFolder, input.mask_stem), ids, palette);
    write_image(fmt::format("{}/{}/{}", outputs.save_dir, kOverlayFolder, input.overlay_name),
                overlay(image, ids, palette));
    if (outputs.save_logits)
      write_logits(fmt::format("{}/logits/{}.npy", outputs.save_dir, input.mask_stem), logits.full_size());
  };

  std::vector<std::string> failed;
  Progress progress("infer", std::ssize(inputs));
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    try {
      segment(inputs[i]);
    } catch (const InputError& error) {
      if (inputs.size() == 1) throw;
      log_warning("{}", error.what());
      failed.push_back(inputs[i].path);
    } catch (const OutOfMemory& error) {
      throw OutOfMemory("{}: {}", inputs[i].path, error.what());
    }
    progress.update(i + 1);
  }
  log_info("Segmented {0} of {1} images. Masks are in {2}/{3}, overlays in {2}/{4}.", inputs.size() - failed.size(),
           inputs.size(), outputs.save_dir, kMaskFolder, kOverlayFolder);
  if (!failed.empty()) throw InputError("these images could not be used, for the reasons above: {}", join(failed, 20));
}

}  // namespace dyseg
