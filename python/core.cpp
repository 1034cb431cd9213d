// Binds errors, jobs and the Predictor. python/dyseg/ gives them their Python form.
#include <filesystem>

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <opencv2/core/utility.hpp>

#include <dyseg/data/annotations/import.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/framework/plugin.h>
#include <dyseg/framework/support/text.h>

#include "bindings.h"
#include "command_line.h"
#include "listener.h"

namespace dyseg::python {
namespace {

using Path = std::filesystem::path;
using Pixels = nb::ndarray<nb::ro, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
using Array = nb::ndarray<nb::numpy>;

cv::Mat matrix_of(const Pixels& pixels) {
  if (pixels.shape(2) < 1 || pixels.shape(2) > CV_CN_MAX || std::max(pixels.shape(0), pixels.shape(1)) > INT_MAX)
    throw InputError("the array has {} channels on its last axis; an image has from 1 to {}", pixels.shape(2),
                     CV_CN_MAX);
  const int depth = pixels.itemsize() == 1 ? CV_8U : pixels.itemsize() == 2 ? CV_16U : CV_32F;
  return {static_cast<int>(pixels.shape(0)), static_cast<int>(pixels.shape(1)),
          CV_MAKETYPE(depth, static_cast<int>(pixels.shape(2))), const_cast<void*>(pixels.data())};
}

/// Without a copy.
Array array_of(const cv::Mat& result) {
  std::vector<size_t> shape(result.size.p, result.size.p + result.dims);
  if (result.channels() > 1) shape.push_back(result.channels());
  const nb::capsule owner(new cv::Mat(result), [](void* held) noexcept { delete static_cast<cv::Mat*>(held); });
  return {result.data, shape.size(), shape.data(),
          owner,       nullptr,      result.depth() == CV_16U ? nb::dtype<uint16_t>() : nb::dtype<float>()};
}

template <class Work>
auto observed(nb::handle observer, const Work& work) {
  decltype(work()) result{};
  Listener::run(observer, [&] { result = work(); });
  return result;
}

nb::handle input_error, out_of_memory;

template <class Base>
struct FromPython : Base, RaisedInPython {
  explicit FromPython(const std::string& traceback) : Base(traceback), RaisedInPython{std::current_exception()} {}
};

void bind_errors(nb::module_& module) {
  static const nb::handle error = PyErr_NewException("dyseg.Error", PyExc_RuntimeError, nullptr);
  input_error =
      PyErr_NewException("dyseg.InputError", nb::make_tuple(error, nb::handle(PyExc_ValueError)).ptr(), nullptr);
  out_of_memory = PyErr_NewException("dyseg.OutOfMemory", error.ptr(), nullptr);
  module.attr("Error") = error;
  module.attr("InputError") = input_error;
  module.attr("OutOfMemory") = out_of_memory;
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    const auto raise = [](nb::handle type, const std::exception& cause) {
      PyErr_SetObject(type.ptr(), text_of(cause.what()).ptr());
    };
    try {
      std::rethrow_exception(thrown);
    } catch (const RaisedInPython& carrier) {
      try {
        std::rethrow_exception(carrier.cause);
      } catch (nb::python_error& original) {
        original.restore();
      }
    } catch (const InputError& cause) {
      raise(input_error, cause);
    } catch (const OutOfMemory& cause) {
      raise(out_of_memory, cause);
    } catch (const Error& cause) {
      raise(error, cause);
    } catch (const std::filesystem::filesystem_error& cause) {
      raise(error, cause);
    }
  });
}

void bind_options(nb::module_& module) {
  nb::class_<JobOptions>(module, "JobOptions")
      .def("__init__",
           [](JobOptions* self) {
             new (self) JobOptions{.on_progress = Listener::on_progress, .is_cancelled = Listener::is_cancelled};
           })
      .def_rw("config", &JobOptions::config)
      .def_rw("opts", &JobOptions::opts)
      .def_rw("plugins", &JobOptions::plugins)
      .def_rw("device", &JobOptions::device)
      .def_rw("precision", &JobOptions::precision)
      .def_rw("gpu_path", &JobOptions::gpu_path)
      .def_rw("threads", &JobOptions::threads)
      .def_rw("num_workers", &JobOptions::num_workers)
      .def_rw("memory_limit", &JobOptions::memory_limit)
      .def_rw("host_memory_limit", &JobOptions::host_memory_limit)
      .def_rw("spill_dir", &JobOptions::spill_dir)
      .def_rw("cache_size", &JobOptions::cache_size)
      .def_rw("deterministic", &JobOptions::deterministic);
  nb::class_<TrainOptions>(module, "TrainOptions")
      .def(nb::init())
      .def_rw("save_dir", &TrainOptions::save_dir)
      .def_rw("save_interval", &TrainOptions::save_interval)
      .def_rw("log_iters", &TrainOptions::log_iters)
      .def_rw("keep_checkpoint_max", &TrainOptions::keep_checkpoint_max)
      .def_rw("do_eval", &TrainOptions::do_eval)
      .def_rw("use_tensorboard", &TrainOptions::use_tensorboard)
      .def_rw("resume_model", &TrainOptions::resume_model)
      .def_rw("overwrite", &TrainOptions::overwrite)
      .def_rw("early_stop_intervals", &TrainOptions::early_stop_intervals)
      .def_rw("seed", &TrainOptions::seed)
      .def_rw("iters", &TrainOptions::iters)
      .def_rw("batch_size", &TrainOptions::batch_size)
      .def_rw("learning_rate", &TrainOptions::learning_rate)
      .def_rw("accumulate_steps", &TrainOptions::accumulate_steps)
      .def_rw("use_ema", &TrainOptions::use_ema)
      .def_rw("teacher", &TrainOptions::teacher)
      .def_rw("unlabeled", &TrainOptions::unlabeled)
      .def_rw("fold", &TrainOptions::fold)
      .def_rw("dry_run", &TrainOptions::dry_run);
  nb::class_<ViewOptions>(module, "ViewOptions")
      .def(nb::init())
      .def_rw("is_slide", &ViewOptions::is_slide)
      .def_rw("crop_size", &ViewOptions::crop_size)
      .def_rw("stride", &ViewOptions::stride)
      .def_rw("aug_eval", &ViewOptions::aug_eval)
      .def_rw("scales", &ViewOptions::scales)
      .def_rw("flip_horizontal", &ViewOptions::flip_horizontal)
      .def_rw("flip_vertical", &ViewOptions::flip_vertical)
      .def_rw("auc_roc", &ViewOptions::auc_roc);
  nb::class_<EvaluateOptions>(module, "EvaluateOptions")
      .def(nb::init())
      .def_rw("model_path", &EvaluateOptions::model_path)
      .def_rw("views", &EvaluateOptions::views)
      .def_rw("csv", &EvaluateOptions::csv)
      .def_rw("shape_scores", &EvaluateOptions::shape_scores)
      .def_rw("surface_tolerance", &EvaluateOptions::surface_tolerance);
  nb::class_<InferOptions>(module, "InferOptions")
      .def(nb::init())
      .def_rw("images", &InferOptions::images)
      .def_rw("model_path", &InferOptions::model_path)
      .def_rw("save_dir", &InferOptions::save_dir)
      .def_rw("save_logits", &InferOptions::save_logits)
      .def_rw("save_probabilities", &InferOptions::save_probabilities)
      .def_rw("save_areas", &InferOptions::save_areas)
      .def_rw("save_objects", &InferOptions::save_objects)
      .def_rw("save_masks", &InferOptions::save_masks)
      .def_rw("format", &InferOptions::format)
      .def_rw("tolerance", &InferOptions::tolerance)
      .def_rw("min_area", &InferOptions::min_area)
      .def_rw("encoding", &InferOptions::encoding);
  nb::class_<ExportOptions>(module, "ExportOptions")
      .def(nb::init())
      .def_rw("input_shape", &ExportOptions::input_shape)
      .def_rw("output_op", &ExportOptions::output_op)
      .def_rw("dtype", &ExportOptions::dtype)
      .def_rw("calibration_images", &ExportOptions::calibration_images);
  module.def("parse_bytes", [](const std::string& text) { return parse_bytes(text); });
}

void bind_jobs(nb::module_& module) {
  module.def("train", [](nb::handle observer, const JobOptions& job, const TrainOptions& options) {
    Listener::run(observer, [&] { train(job, options); });
  });
  module.def("evaluate", [](nb::handle observer, const JobOptions& job, const EvaluateOptions& options) {
    const Scores scores = observed(observer, [&] { return evaluate(job, options); });
    return nb::make_tuple(scores.miou, scores.accuracy, scores.kappa, scores.dice, scores.class_names, scores.class_iou,
                          scores.auc_roc, scores.of_task, scores.by_image);
  });
  module.def("infer", [](nb::handle observer, const JobOptions& job, const InferOptions& options) {
    Listener::run(observer, [&] { infer(job, options); });
  });
  module.def("export", [](nb::handle observer, const JobOptions& job, const Path& model, const Path& output,
                          const ExportOptions& options) {
    Listener::run(observer, [&] { export_onnx(job, model, output, options); });
  });
}

void bind_data_jobs(nb::module_& module) {
  nb::class_<ImportOptions>(module, "ImportOptions")
      .def(nb::init())
      .def_rw("source", &ImportOptions::source)
      .def_rw("output", &ImportOptions::output)
      .def_rw("images", &ImportOptions::images)
      .def_rw("encoding", &ImportOptions::encoding)
      .def_rw("smallest_on_top", &ImportOptions::smallest_on_top);
  nb::class_<InitOptions>(module, "InitOptions")
      .def(nb::init())
      .def_rw("folder", &InitOptions::folder)
      .def_rw("images", &InitOptions::images)
      .def_rw("masks", &InitOptions::masks)
      .def_rw("val_percent", &InitOptions::val_percent)
      .def_rw("seed", &InitOptions::seed)
      .def_rw("threshold", &InitOptions::threshold)
      .def_rw("encoding", &InitOptions::encoding)
      .def_rw("minutes", &InitOptions::minutes)
      .def_rw("folds", &InitOptions::folds)
      .def_rw("label_field", &InitOptions::label_field)
      .def_rw("device", &InitOptions::device)
      .def_rw("threads", &InitOptions::threads)
      .def_rw("preset", &InitOptions::preset);
  // As jobs, they report their progress and can be cancelled.
  module.def("import_annotations", [](nb::handle observer, const JobOptions& job, const ImportOptions& options) {
    const ImportResult result = observed(observer, [&] {
      const Job running(job);
      return import_annotations(options);
    });
    return nb::make_tuple(result.masks, result.class_names);
  });
  module.def("init", [](nb::handle observer, const JobOptions& job, const InitOptions& options) {
    const InitResult result = observed(observer, [&] {
      const Job running(job);
      return init_dataset(options);
    });
    return nb::make_tuple(Path(result.config).lexically_normal(), result.train, result.val, result.test,
                          result.unlabeled, result.minutes);
  });
  module.def("check", [](nb::handle observer, const JobOptions& job, const Path& save_dir) {
    return text_of(observed(observer, [&] { return check_data(job, {.save_dir = save_dir}); }));
  });
  module.def("run_program", [](const std::vector<nb::bytes>& given) {
    std::vector<std::string> words;
    std::vector<char*> arguments;
    words.reserve(given.size());
    arguments.reserve(given.size() + 1);
    for (const nb::bytes& word : given) arguments.push_back(words.emplace_back(word.c_str()).data());
    arguments.push_back(nullptr);
    const nb::gil_scoped_release unlocked;
    return cli::run_program(static_cast<int>(words.size()), arguments.data());
  });
}

void bind_predictor(nb::module_& module) {
  nb::class_<Predictor>(module, "Predictor")
      .def("__init__",
           [](Predictor* self, nb::handle observer, const JobOptions& job, const Path& model) {
             std::optional<Predictor> made;
             Listener::run(observer, [&] {
               for (const std::string& path : job.plugins) load_plugin(path);
               made.emplace(model, PredictorOptions{job.device, job.memory_limit, job.precision, true, job.on_progress,
                                                    job.is_cancelled});
             });
             if (made) new (self) Predictor(*made);
           })
      .def_prop_ro("class_names", &Predictor::class_names)
      .def("of_array",
           [](const Predictor& self, nb::handle observer, const Pixels& pixels, bool probabilities) {
             const cv::Mat image = matrix_of(pixels);
             return array_of(
                 observed(observer, [&] { return probabilities ? self.probabilities(image) : self(image); }));
           })
      .def("of_slices",
           [](const Predictor& self, nb::handle observer, const std::vector<Pixels>& given) {
             std::vector<cv::Mat> slices(given.size());
             std::ranges::transform(given, slices.begin(), matrix_of);
             std::vector<Array> masks;
             std::ranges::transform(observed(observer, [&] { return self.segment_stack(slices); }),
                                    std::back_inserter(masks), array_of);
             return masks;
           })
      .def("of_file", [](const Predictor& self, nb::handle observer, const Path& path, bool probabilities) {
        return array_of(observed(
            observer, [&] { return probabilities ? self.probabilities_of_file(path) : self.segment_file(path); }));
      });
}

}  // namespace

void throw_as_error(const nb::python_error& raised) {
  // Its traceback would keep the tensors that have to go before another try.
  if (raised.matches(out_of_memory)) throw OutOfMemory(std::string(nb::str(raised.value()).c_str()));
  if (!raised.matches(PyExc_Exception)) Listener::cancel_for(std::current_exception());
  if (raised.matches(input_error)) throw FromPython<InputError>(raised.what());
  throw FromPython<Error>(raised.what());
}

}  // namespace dyseg::python

NB_MODULE(_core, module) {
  using namespace dyseg::python;  // NOLINT(google-build-using-namespace)
  cv::setNumThreads(0);           // Of dyseg's own OpenCV. The cv2 package has another.
  dyseg::set_message_handler(Listener::on_message);
  bind_errors(module);
  bind_options(module);
  bind_jobs(module);
  bind_data_jobs(module);
  bind_predictor(module);
  bind_tensor(module);
  bind_ops(module.def_submodule("ops"));
  bind_modules(module);
  bind_extensions(module);
  nanobind::set_leak_warnings(false);  // The registry holds classes for good.
}
