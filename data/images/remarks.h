#pragma once

#include <map>
#include <string>
#include <vector>

namespace dyseg {

/// Gathers what is said of many files into one warning for each thing.
class Remarks {
 public:
  void add(const std::string& remark, const std::string& file);
  void add(const std::vector<std::string>& remarks, const std::string& file);
  void add(const Remarks& others);
  std::vector<std::string> warnings() const;
  void log() const;

 private:
  struct Files {
    std::vector<std::string> first;
    std::string latest;
    size_t count = 0;
  };
  std::map<std::string, Files> files_;
};

}  // namespace dyseg
