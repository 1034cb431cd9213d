// Python code as the library's models, backbones, losses and ops. python/dyseg/ checks what that code returns.
#include <set>

#include <nanobind/stl/tuple.h>

#include <dyseg/framework/memory/observer.h>
#include <dyseg/framework/plugin.h>
#include <dyseg/framework/registry.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/loss.h>

#include "bindings.h"

namespace dyseg::python {
namespace {

/// What a registered class's factory gives.
struct Made {
  Callback forward;
  std::shared_ptr<Module> tree;
  Value facts;
};

Made make(const Callback& factory, const Options& options) {
  return in_python([&] {
    const auto made = factory.call<nb::tuple>(options.all().to_json());
    return Made{Callback(made[0]), nb::cast<std::shared_ptr<Module>>(made[1]),
                value_of(nb::cast<std::string>(made[2]))};
  });
}

class PythonModel : public SegmentationModel {
 public:
  PythonModel(const Callback& factory, const Options& options) : options_(options), made_(make(factory, options)) {
    adopt("", made_.tree);
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    std::vector<Logits> outputs;
    for (const Tensor& coarse : made_.forward.call<Tensors>(image))
      outputs.push_back({coarse, image, made_.facts["align_corners"].as_boolean()});
    return outputs;
  }
  int64_t output_count() const override { return made_.facts["output_count"].as_integer(); }
  int64_t num_classes() const override { return options_.integer("num_classes"); }
  int64_t in_channels() const override { return options_.integer("in_channels"); }
  std::vector<std::string> classifiers() const override {
    std::vector<std::string> paths;
    for (const Value& path : made_.facts["classifiers"].as_list()) paths.push_back(path.as_text());
    return paths;
  }

 private:
  Options options_;
  Made made_;
};

class PythonBackbone : public Backbone {
 public:
  PythonBackbone(const Callback& factory, const Options& options)
      : in_channels_(options.integer("in_channels")), made_(make(factory, options)) {
    adopt("", made_.tree);
  }

  Tensors operator()(const Tensor& image) const override { return made_.forward.call<Tensors>(image); }
  std::vector<int64_t> stage_channels() const override {
    std::vector<int64_t> channels;
    for (const Value& count : made_.facts["stage_channels"].as_list()) channels.push_back(count.as_integer());
    return channels;
  }
  int64_t in_channels() const override { return in_channels_; }

 private:
  int64_t in_channels_;
  Made made_;
};

class PythonLoss : public Loss {
 public:
  PythonLoss(const Callback& factory, const Options& options) : forward_(make(factory, options).forward) {}

  Tensor operator()(const Logits& logits, const Tensor& labels) override {
    return mean_over_ranks(forward_.call<Tensor>(logits.full_size(), labels));
  }

 private:
  Callback forward_;
};

template <class Base, class Type>
void set_maker(Component& component, const Callback& factory) {
  component.make = [factory](const Options& options) {
    return std::shared_ptr<Base>(std::make_shared<Type>(factory, options));
  };
}

/// Its name, its Option::Type, its help, and its default in JSON unless it is required.
using Declared = std::tuple<std::string, int, std::string, std::optional<std::string>>;

void register_class(const std::string& kind, const std::string& name, const std::string& summary,
                    const std::vector<Declared>& options, bool runs_tuned, const nb::callable& factory) {
  Component component{kind, name, summary, {}, nullptr, runs_tuned, true};
  for (const auto& [key, type, help, otherwise] : options) {
    Option& option = component.options.emplace_back(key, static_cast<Option::Type>(type), help);
    if (otherwise == "null") option.optional();
    if (otherwise && otherwise != "null") option.by_default(value_of(*otherwise));
  }
  if (kind == SegmentationModel::kKind) set_maker<SegmentationModel, PythonModel>(component, Callback(factory));
  if (kind == Backbone::kKind) set_maker<Backbone, PythonBackbone>(component, Callback(factory));
  if (kind == Loss::kKind) set_maker<Loss, PythonLoss>(component, Callback(factory));
  const Turn turn;
  register_component(std::move(component));
}

/// An op without a description, which on the meta device only allocates.
Tensor run_foreign(const std::string& name, const Tensors& inputs, const Shape& shape, const Callback& forward,
                   const Callback& backward) {
  static std::set<std::string> names;  // An Op keeps only a pointer.
  const Op op(names.insert(name).first->c_str(), inputs);
  const Device device = inputs[0].device();
  Observer::notify(&Observer::on_host_work, "runs foreign code");
  std::vector<Saved> saved(inputs.size());
  std::ranges::transform(inputs, saved.begin(), save);
  const Tensor y = device == Device::meta() ? empty(shape, device) : forward.call<Tensor>(inputs).to(device);
  return op.record(y, [saved, backward, device](const Tensor& dy, Grads& grads) {
    Tensors given(saved.size());
    std::ranges::transform(saved, given.begin(), &Saved::get);
    std::vector<std::optional<Tensor>> found(given.size());
    if (device != Device::meta()) found = backward.call<decltype(found)>(dy, given);
    for (size_t i = 0; i < given.size(); ++i) {
      if (device == Device::meta() && grads.needs(i)) found[i] = empty_like(given[i]);
      if (const auto& gradient = found.at(i)) grads.add(i, cast(gradient->to(device), given[i].dtype()));
    }
  });
}

}  // namespace

void bind_extensions(nb::module_& module) {
  module.def("register", register_class);
  module.def(
      "components",
      [] {
        std::map<std::string, std::vector<std::string>> names;
        for (const Component* component : registered_components()) names[component->kind].push_back(component->name);
        return names;
      },
      InTurn());
  module.def("run_foreign", [](const std::string& name, const Tensors& inputs, const std::vector<int64_t>& shape,
                               const nb::callable& forward, const nb::callable& backward) {
    const Callback run(forward);
    const Callback differentiate(backward);
    const Turn turn;
    return run_foreign(name, inputs, Shape(shape), run, differentiate);
  });
  set_script_loader([](const std::string& path) {
    in_python([&] { nb::module_::import_("dyseg._plugins").attr("load_script")(nb::bytes(path.data(), path.size())); });
  });
}

}  // namespace dyseg::python
