// Components register under their PaddleSeg names, and configs build them by `type`.
// A base class takes part by naming its kind: `static constexpr const char* kKind = "loss";`.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <dyseg/framework/options.h>

namespace dyseg {

struct Component {
  std::string kind, name, summary;
  std::vector<Option> options;
  std::function<std::shared_ptr<void>(const Options&)> make;
  bool runs_tuned = false;      ///< See Register.
  bool is_replaceable = false;  ///< By a later one of its name, as a notebook needs.

  bool declares(std::string_view option) const;
};

void register_component(Component component);
/// Ordered by kind, then name.
std::vector<const Component*> registered_components();
/// The component that `config`'s `type` names.
const Component& find_component(std::string_view kind, const Value& config);

namespace detail {
/// Until it is called with null, a name that is taken is noted in `clashes`: no exception can leave a library's
/// initialisers.
void collect_name_clashes(std::vector<std::string>* clashes);

template <class Type>
constexpr bool declares_tuned() {
  if constexpr (requires { Type::kRunsTuned; }) {
    return Type::kRunsTuned;
  } else {
    return false;
  }
}
}  // namespace detail

/// Registers `Type`, constructed from its Options, while the library loads.
///
/// A model, backbone or loss declares `static constexpr bool kRunsTuned = true;` if its code takes bfloat16 from
/// convolutions, and does the same on the host in each step, so that a CUDA graph can replay it. On a GPU, a job with
/// one that does not runs in tf32 at most, and without graphs.
template <class Base, class Type>
struct Register {
  template <class... Extra>
  Register(const char* name, const char* summary, std::vector<Option> options, Extra... extra) {
    register_component(
        {Base::kKind, name, summary, std::move(options),
         [=](const Options& given) { return std::shared_ptr<Base>(std::make_shared<Type>(given, extra...)); },
         detail::declares_tuned<Type>()});
  }
};

/// `implied` holds what the rest of the job knows, such as the class count. Each entry fills that option if the
/// component declares it and `config` leaves it out.
Options resolve_options(const Component& component, Value config, const Value& implied);

template <class Base>
std::shared_ptr<Base> build(const Value& config, const Value& implied = Value::map()) {
  const Component& component = find_component(Base::kKind, config);
  return std::static_pointer_cast<Base>(component.make(resolve_options(component, config, implied)));
}

}  // namespace dyseg
