#include <dyseg/framework/gradcheck.h>

#include "smooth_abs.h"

int main() {
  const auto [device, description] = dyseg::choose_device("auto");
  dyseg::gradcheck([](const auto& inputs) { return smooth_abs(inputs[0], 0.5F); },
                   {dyseg::random_input({2, 3, 4, 5}, 1, device)});
  fmt::print("smooth_abs passes gradcheck on {}\n", description);
}
