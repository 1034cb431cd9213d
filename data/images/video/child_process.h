#pragma once

#include <string>
#include <vector>

#include <sys/types.h>

namespace dyseg {

/// Another program, whose standard input and output are ours to write and read. No shell is involved. It is killed
/// with the object.
class ChildProcess {
 public:
  /// The program is looked for along PATH. If it is missing, the Error says `how_to_install`.
  ChildProcess(const std::vector<std::string>& arguments, const char* how_to_install);
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  /// Returns fewer than `count` only at the end.
  size_t read(void* bytes, size_t count) const;
  /// False if the program reads no more.
  bool write(const void* bytes, size_t count) const;
  /// Ends its input, and waits for it. Returns the start of what it has complained of, or "" if all went well.
  std::string finish();

 private:
  pid_t process_ = 0;
  int channel_ = -1, complaints_ = -1;
};

}  // namespace dyseg
