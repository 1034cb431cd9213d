#include <dyseg/framework/error.h>

namespace dyseg {

ThreadModes& ThreadModes::current() {
  thread_local ThreadModes modes;
  return modes;
}

Context& Context::current() {
  thread_local Context context;
  return context;
}

std::string Context::describe() const {
  if (op == nullptr) return layer;
  return layer.empty() ? op : fmt::format("{} ({})", op, layer);
}

void fail_in_context(const std::string& message) {
  const std::string where = Context::current().describe();
  throw Error(where.empty() ? message : where + ": " + message);
}

}  // namespace dyseg
