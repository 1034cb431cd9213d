#include <algorithm>
#include <array>
#include <csignal>
#include <system_error>

#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <dyseg/data/images/video/child_process.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

int wait_for(pid_t process) {
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

// A socket, because writing to a pipe whose reader has gone raises a signal, and the library handles none.
ChildProcess::ChildProcess(const std::vector<std::string>& arguments, const char* how_to_install) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error("cannot start {}: {}", arguments[0], std::generic_category().message(errno));
  channel_ = ends[0];
  complaints_ = memfd_create("complaints", MFD_CLOEXEC);
  std::vector<char*> words(arguments.size() + 1);
  std::ranges::transform(arguments, words.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&streams, complaints_, STDERR_FILENO);
  const int failure = posix_spawnp(&process_, words[0], &streams, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&streams);
  close(ends[1]);
  if (failure == 0) return;
  close(channel_);
  close(complaints_);
  throw Error("cannot start {}: {}. {}", arguments[0], std::generic_category().message(failure), how_to_install);
}

ChildProcess::~ChildProcess() {
  if (process_ != 0) {
    kill(process_, SIGKILL);
    wait_for(process_);
  }
  close(channel_);
  close(complaints_);
}

size_t ChildProcess::read(void* bytes, size_t count) const {
  size_t done = 0;
  while (done < count) {
    const ssize_t got = recv(channel_, static_cast<char*>(bytes) + done, count - done, 0);
    if (got == 0 || (got < 0 && errno != EINTR)) break;
    done += std::max<ssize_t>(got, 0);
  }
  return done;
}

bool ChildProcess::write(const void* bytes, size_t count) const {
  for (size_t done = 0; done < count;) {
    const ssize_t sent = send(channel_, static_cast<const char*>(bytes) + done, count - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    done += std::max<ssize_t>(sent, 0);
  }
  return true;
}

std::string ChildProcess::finish() {
  shutdown(channel_, SHUT_RDWR);
  const int status = process_ == 0 ? 0 : wait_for(std::exchange(process_, 0));
  std::string text(400, '\0');
  text.resize(std::max<ssize_t>(pread(complaints_, text.data(), text.size(), 0), 0));
  std::ranges::replace(text, '\n', ' ');
  return text.empty() && status != 0 ? fmt::format("it ended with status {}", status) : std::string(trim(text));
}

}  // namespace dyseg
