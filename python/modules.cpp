// The tree behind a Python Module, and the built-in layers, components and optimisers.
#include <nanobind/stl/pair.h>

#include <dyseg/data/datasets/yaml.h>
#include <dyseg/framework/registry.h>
#include <dyseg/models/model.h>
#include <dyseg/models/transformer.h>
#include <dyseg/ops/loss.h>
#include <dyseg/ops/optimizer.h>

#include "bindings.h"

namespace dyseg::python {
namespace {

/// Opens what a subclass in C++ would call.
struct Tree : Module {
  using Module::add_buffer;
  using Module::add_parameter;
  using Module::adopt;
  using Module::enter;
};

/// Makes the layer's tensors the tree's own, and gives the function that runs it.
template <class Layer>
nb::object forward_of(Tree& tree, const std::shared_ptr<Layer>& layer) {
  tree.adopt("", layer);
  return nb::cpp_function([layer](const Tensor& x) { return (*layer)(x); }, InTurn());
}

template <class Layer, class... Arguments>
nb::object add_layer(Tree& tree, Arguments... arguments) {
  return forward_of(tree, std::make_shared<Layer>(arguments...));
}

void bind_layers(nb::class_<Tree, Module>& tree) {
  tree.def("conv2d",
           [](Tree& self, int in, int out, int kernel, int stride, int padding, int dilation, int groups, bool bias) {
             return add_layer<Conv2d>(self, in, out, Conv2dOptions{kernel, stride, dilation, groups, padding, bias});
           })
      .def("conv_bn",
           [](Tree& self, int in, int out, int kernel, int stride, int dilation, int groups, bool relu) {
             const Conv2dOptions options{
                 .kernel = kernel, .stride = stride, .dilation = dilation, .groups = groups, .bias = false};
             return add_layer<ConvBn>(self, in, out, options, relu ? Activation::Relu : Activation::None);
           })
      .def("conv_transpose2d", add_layer<ConvTranspose2d, int, int, int, float>)
      .def("batch_norm2d", add_layer<BatchNorm2d, int>)
      .def("layer_norm", add_layer<LayerNorm, int, float>)
      .def("linear", add_layer<Linear, int, int, bool>)
      .def("dropout", add_layer<Dropout, float>)
      .def("backbone",
           [](Tree& self, const std::string& config) {
             const auto backbone = build<Backbone>(value_of(config));
             return std::pair(forward_of(self, backbone), backbone->stage_channels());
           })
      .def("model", [](Tree& self, const std::string& config) {
        const auto model = build<SegmentationModel>(value_of(config));
        self.adopt("", model);
        const auto full_sizes = [model](const Tensor& image) {
          Tensors outputs;
          for (const Logits& logits : (*model)(image)) outputs.push_back(logits.full_size());
          return outputs;
        };
        return nb::cpp_function(full_sizes, InTurn());
      });
}

}  // namespace

Value value_of(const std::string& text) { return parse_yaml(text, {"the arguments", ""}, LineNumbers::Hidden); }

void bind_modules(nb::module_& module) {
  const nb::class_<Module> base(module, "Module");
  nb::class_<Tree, Module> tree(module, "Tree");
  tree.def(nb::new_([] { return std::make_shared<Tree>(); }))
      .def("adopt",
           [](Tree& self, const std::string& name, const std::shared_ptr<Tree>& child) { self.adopt(name, child); })
      .def("add",
           [](Tree& self, const std::string& name, const std::vector<int64_t>& shape, float mean, float deviation,
              bool trains) {
             return trains ? self.add_parameter(name, Shape(shape), {mean, deviation})
                           : self.add_buffer(name, Shape(shape), {mean, deviation});
           })
      .def("run",
           [](const Tree& self, const nb::callable& forward, const nb::tuple& arguments, const nb::dict& options) {
             const auto scope = self.enter();
             return forward(*arguments, **options);
           })
      .def(
          "initialize",
          [](Tree& self, const std::string& device, uint64_t seed) {
            self.initialize(device_named(device), RandomKey(seed));
          },
          InTurn())
      .def(
          "load",
          [](Tree& self, NamedTensors values, const std::string& device) {
            self.load(std::move(values), device_named(device));
          },
          InTurn())
      .def("parameters", &Module::parameters)
      .def("state", &Module::state)
      .def_prop_rw("training", &Module::training, &Module::set_training);
  bind_layers(tree);

  module.def("loss", [](const std::string& config) {
    const auto of_full_size = [loss = build<Loss>(value_of(config))](const Tensor& logits, const Tensor& labels) {
      return (*loss)({logits, logits}, labels);
    };
    return nb::cpp_function(of_full_size, InTurn());
  });
  nb::class_<Optimizer>(module, "Optimizer")
      .def(nb::new_([](const std::string& config) { return build<Optimizer>(value_of(config)); }))
      .def(
          "step", [](Optimizer& self, const NamedTensors& parameters, double rate) { self.step(parameters, rate); },
          InTurn())
      .def("state", &Optimizer::state, InTurn())
      .def("load_state", &Optimizer::load_state, InTurn());
}

}  // namespace dyseg::python
