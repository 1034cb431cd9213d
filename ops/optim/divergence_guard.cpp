#include <dyseg/framework/launch.h>
#include <dyseg/framework/replay/live_values.h>
#include <dyseg/ops/optim/divergence_guard.h>

namespace dyseg {
namespace {

struct NoteFirstBadStep {
  const float* loss;
  int64_t* first;
  const int64_t* step;
  DYSEG_HD void operator()(int64_t /*i*/) const {
    const bool finite = *loss * 0 == 0;
    if (!finite && *first < 0) *first = *step;
  }
};

}  // namespace

void DivergenceGuard::watch(const Tensor& loss, const std::function<int64_t()>& step) const {
  const Tensor number = live_value(loss.device(), step);
  for_each(loss.device(), 1,
           NoteFirstBadStep{loss.data(), first_bad_step_.mutable_data<int64_t>(), values_in<int64_t>(number)});
}

std::optional<int64_t> DivergenceGuard::first_bad_step() const {
  const int64_t step = first_bad_step_.to_vector<int64_t>()[0];
  return step < 0 ? std::nullopt : std::optional(step);
}

}  // namespace dyseg
