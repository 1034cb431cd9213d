#include <dyseg/engine/train/method.h>

namespace dyseg {

std::vector<Option> Method::with_common_options(std::vector<Option> own) {
  using enum Option::Type;
  own.insert(own.begin(),
             Option("unlabeled_dataset", Any,
                    "a Dataset whose train_path is a list or a folder; what it leaves out is train_dataset's"));
  own.push_back(Option("num_classes", Integer, "a job takes the data set's").at_least(1));
  own.push_back(Option("ignore_index", Integer, "a job takes the data set's").within(INT32_MIN, INT32_MAX));
  own.push_back(Option("iters", Integer, "a job takes its own").at_least(1));
  return own;
}

}  // namespace dyseg
