#include <cstdlib>
#include <string_view>

#include <sys/ioctl.h>
#include <unistd.h>

#include <dyseg/engine/support/progress.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

bool writes_to_terminal() {
  // mpirun gives its ranks a pseudo-terminal even when its own output goes to a file.
  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr) return false;
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string format_duration(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  return fmt::format("{:02}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

Progress::Progress(std::string label, int64_t total, Elsewhere elsewhere, int64_t already_done)
    : label_(std::move(label)),
      total_(total),
      already_done_(already_done),
      elsewhere_(elsewhere),
      on_terminal_(writes_to_terminal()) {}

Progress::~Progress() {
  if (on_terminal_) set_status_line("");
}

void Progress::update(int64_t done) {
  const double now = clock_.seconds();
  if (now - last_shown_ < (on_terminal_ ? 0.1 : 10.0) || done <= already_done_) return;
  last_shown_ = now;
  const double remaining = now * static_cast<double>(total_ - done) / static_cast<double>(done - already_done_);
  const std::string count = fmt::format("{}/{} | ETA {}", done, total_, format_duration(remaining));
  if (on_terminal_) {
    constexpr int64_t kCells = 30;
    const std::string line =
        fmt::format("{} [{:-<{}}] {}", label_, std::string(done * kCells / total_, '#'), kCells, count);
    set_status_line(line.substr(0, terminal_columns() - 1));  // A line that wraps cannot be erased.
  } else if (elsewhere_ == Elsewhere::Lines) {
    log_info("{}: {}", label_, count);
  }
}

}  // namespace dyseg
