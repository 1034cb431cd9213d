#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace dyseg::test {

/// Serves canned responses on a free loopback port.
class WebServer {
 public:
  WebServer();
  ~WebServer();
  WebServer(const WebServer&) = delete;
  WebServer& operator=(const WebServer&) = delete;

  const std::string& address() const { return address_; }
  /// These return the path's URL. The header promises `missing` more bytes than are sent.
  std::string serve(const std::string& path, const std::string& body, size_t missing = 0);
  std::string redirect(const std::string& path, const std::string& target);
  /// One response for each request, from the status code on. The last one repeats.
  std::string answer_in_turn(const std::string& path, const std::deque<std::string>& responses);
  /// With their headers.
  std::vector<std::string> requests();

 private:
  void answer(int connection);

  int socket_;
  std::string address_;
  std::mutex mutex_;
  std::map<std::string, std::deque<std::string>> responses_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace dyseg::test
