#include "support/web_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <dyseg/framework/error.h>
#include <dyseg/framework/support/text.h>

namespace dyseg::test {

WebServer::WebServer() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in place{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof(place);
  auto* generic = reinterpret_cast<sockaddr*>(&place);
  DYSEG_CHECK(socket_ >= 0 && bind(socket_, generic, size) == 0 && listen(socket_, 8) == 0 &&
                  getsockname(socket_, generic, &size) == 0,
              "no loopback port is free");
  address_ = fmt::format("http://127.0.0.1:{}", ntohs(place.sin_port));
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = accept(socket_, nullptr, nullptr)) >= 0; close(connection))
      answer(connection);
  });
}

WebServer::~WebServer() {
  shutdown(socket_, SHUT_RDWR);
  thread_.join();
  close(socket_);
}

std::string WebServer::serve(const std::string& path, const std::string& body, size_t missing) {
  return answer_in_turn(path, {fmt::format("200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size() + missing, body)});
}

std::string WebServer::redirect(const std::string& path, const std::string& target) {
  return answer_in_turn(path, {fmt::format("302 Found\r\nLocation: {}\r\n\r\n", target)});
}

std::string WebServer::answer_in_turn(const std::string& path, const std::deque<std::string>& responses) {
  const std::scoped_lock lock(mutex_);
  responses_[path] = responses;
  return address_ + path;
}

std::vector<std::string> WebServer::requests() {
  const std::scoped_lock lock(mutex_);
  return requests_;
}

void WebServer::answer(int connection) {
  std::string request;
  for (char byte = 0; !request.ends_with("\r\n\r\n"); request += byte) {
    if (read(connection, &byte, 1) != 1) return;
  }
  std::string response = "HTTP/1.0 ";
  {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
    const auto found = responses_.find(split(request, " ").at(1));
    response += found == responses_.end() ? "404 Not Found\r\n\r\n" : found->second.front();
    if (found != responses_.end() && found->second.size() > 1) found->second.pop_front();
  }
  send(connection, response.data(), response.size(), MSG_NOSIGNAL);
}

}  // namespace dyseg::test
