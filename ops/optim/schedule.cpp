#include <algorithm>
#include <cmath>
#include <numbers>

#include <dyseg/framework/registry.h>
#include <dyseg/ops/optim/schedule.h>

namespace dyseg {
namespace {

using enum Option::Type;

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

std::vector<int64_t> rising(const Options& options, std::string_view name) {
  auto steps = options.integers(name);
  if (!std::is_sorted(steps.begin(), steps.end())) options[name].fail("must rise, found {}", options[name].to_json());
  return steps;
}

int64_t count_passed(const std::vector<int64_t>& boundaries, int64_t step) {
  return std::upper_bound(boundaries.begin(), boundaries.end(), step) - boundaries.begin();
}

class Polynomial : public Schedule {
 public:
  explicit Polynomial(const Options& options)
      : Schedule(options),
        start_(options.number("learning_rate")),
        end_(options.number("end_lr")),
        power_(options.number("power")),
        steps_(span(options, "decay_steps")),
        cycle_(options.boolean("cycle")) {}

 private:
  double rate_after_warmup(int64_t step) const override {
    const int64_t steps = cycle_ ? steps_ * std::max<int64_t>(1, (step + steps_ - 1) / steps_) : steps_;
    return (start_ - end_) * std::pow(1 - ratio(std::min(step, steps), steps), power_) + end_;
  }

  double start_, end_, power_;
  int64_t steps_;
  bool cycle_;
};

class Cosine : public Schedule {
 public:
  explicit Cosine(const Options& options)
      : Schedule(options),
        start_(options.number("learning_rate")),
        end_(options.number("eta_min")),
        steps_(span(options, "T_max")) {}

 private:
  double rate_after_warmup(int64_t step) const override {
    return end_ + (start_ - end_) * (1 + std::cos(std::numbers::pi * ratio(step, steps_))) / 2;
  }

  double start_, end_;
  int64_t steps_;
};

class Stepped : public Schedule {
 public:
  explicit Stepped(const Options& options)
      : Schedule(options),
        start_(options.number("learning_rate")),
        gamma_(options.number("gamma")),
        steps_(options.integer("step_size")) {}

 private:
  double rate_after_warmup(int64_t step) const override {
    return start_ * std::pow(gamma_, std::floor(ratio(step, steps_)));
  }

  double start_, gamma_;
  int64_t steps_;
};

class MultiStep : public Schedule {
 public:
  explicit MultiStep(const Options& options)
      : Schedule(options),
        start_(options.number("learning_rate")),
        gamma_(options.number("gamma")),
        milestones_(rising(options, "milestones")) {}

 private:
  double rate_after_warmup(int64_t step) const override {
    return start_ * std::pow(gamma_, count_passed(milestones_, step));
  }

  double start_, gamma_;
  std::vector<int64_t> milestones_;
};

class Piecewise : public Schedule {
 public:
  explicit Piecewise(const Options& options)
      : Schedule(options), boundaries_(rising(options, "boundaries")), values_(options.numbers("values")) {
    if (values_.size() != boundaries_.size() + 1) {
      options["values"].fail("{} boundaries need {} values, found {}", boundaries_.size(), boundaries_.size() + 1,
                             values_.size());
    }
  }

 private:
  double rate_after_warmup(int64_t step) const override { return values_[count_passed(boundaries_, step)]; }

  std::vector<int64_t> boundaries_;
  std::vector<double> values_;
};

Option learning_rate() { return Option("learning_rate", Number, "the rate after the warm-up").at_least(0); }
Option gamma() { return Option("gamma", Number, "the factor of each drop").by_default(0.1).at_least(0); }

const Register<Schedule, Polynomial> kPolynomial(
    "PolynomialDecay", "(learning_rate - end_lr) * (1 - step / decay_steps)^power + end_lr.",
    Schedule::with_warmup(
        {learning_rate(), Option("end_lr", Number, "the last rate").by_default(0.0).at_least(0),
         Option("power", Number, "the exponent").by_default(0.9).at_least(0),
         Option("decay_steps", Integer, "by default the iterations after the warm-up").optional().at_least(1),
         Option("cycle", Boolean, "stretch the decay each time that it ends").by_default(false)}));
const Register<Schedule, Cosine> kCosine(
    "CosineAnnealingDecay", "Half a cosine from learning_rate to eta_min.",
    Schedule::with_warmup(
        {learning_rate(), Option("eta_min", Number, "the lowest rate").by_default(0.0).at_least(0),
         Option("T_max", Integer, "by default the iterations after the warm-up").optional().at_least(1)}));
const Register<Schedule, Stepped> kStep(
    "StepDecay", "Drops the rate at even intervals.",
    Schedule::with_warmup({learning_rate(), Option("step_size", Integer, "steps between drops").at_least(1), gamma()}));
const Register<Schedule, MultiStep> kMultiStep(
    "MultiStepDecay", "Drops the rate at the given steps.",
    Schedule::with_warmup({learning_rate(), Option("milestones", Integers, "the steps").at_least(0), gamma()}));
const Register<Schedule, Piecewise> kPiecewise(
    "PiecewiseDecay", "A constant rate between boundaries.",
    Schedule::with_warmup({Option("boundaries", Integers, "the steps at which the rate changes").at_least(0),
                           Option("values", Numbers, "one rate more than there are boundaries").at_least(0)}));

}  // namespace

std::vector<Option> Schedule::with_warmup(std::vector<Option> own) {
  own.push_back(
      Option("warmup_iters", Integer, "steps of a linear rise before the schedule").by_default(0.0).at_least(0));
  own.push_back(Option("warmup_start_lr", Number, "the rate that the rise starts from").by_default(0.0).at_least(0));
  own.push_back(Option("iters", Integer, "the length of the run; a job takes its own").optional().at_least(1));
  return own;
}

Schedule::Schedule(const Options& options)
    : warmup_steps_(options.integer("warmup_iters")), warmup_start_(options.number("warmup_start_lr")) {}

int64_t Schedule::span(const Options& options, std::string_view name) const {
  if (options.has(name)) return options.integer(name);
  if (!options.has("iters")) options.all().fail("needs {}", name);
  return std::max<int64_t>(options.integer("iters") - warmup_steps_, 1);
}

double Schedule::rate(int64_t step) const {
  if (step >= warmup_steps_) return rate_after_warmup(step - warmup_steps_);
  return warmup_start_ + (rate_after_warmup(0) - warmup_start_) * ratio(step, warmup_steps_);
}

}  // namespace dyseg
