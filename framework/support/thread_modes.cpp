#include <dyseg/framework/support/thread_modes.h>

namespace dyseg {

ThreadModes& modes() {
  static thread_local ThreadModes own;
  return own;
}

}  // namespace dyseg
