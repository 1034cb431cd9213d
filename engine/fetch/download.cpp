#include <array>
#include <exception>
#include <memory>

#include <curl/curl.h>

#include <dyseg/engine/fetch/fetch.h>

namespace dyseg {
namespace {

/// Exceptions must not pass through libcurl, so they wait here.
struct Transfer {
  OutputFile& file;
  const std::function<void(int64_t, int64_t)>& progress;
  CURL* handle;
  int64_t done = 0;
  std::exception_ptr error = nullptr;
};

size_t receive(char* bytes, size_t /*one*/, size_t count, void* state) {
  auto& transfer = *static_cast<Transfer*>(state);
  try {
    transfer.file.write(bytes, count);
    curl_off_t total = 0;
    curl_easy_getinfo(transfer.handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
    transfer.progress(transfer.done += static_cast<int64_t>(count), std::max<int64_t>(total, 0));
    return count;
  } catch (...) {
    transfer.error = std::current_exception();
    return 0;
  }
}

}  // namespace

void dyseg_download(const std::string& url, OutputFile& file, const std::function<void(int64_t, int64_t)>& progress,
                    std::string& failure) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(), curl_easy_cleanup);
  CURL* handle = owner.get();
  Transfer transfer{file, progress, handle};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(handle, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(handle, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "dyseg");
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 20L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);  // Bytes a second, over the next option's seconds.
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, 120L);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  if (const char* bundle = std::getenv("CURL_CA_BUNDLE")) curl_easy_setopt(handle, CURLOPT_CAINFO, bundle);
  const CURLcode status = curl_easy_perform(handle);
  if (transfer.error) std::rethrow_exception(transfer.error);
  failure = status == CURLE_OK ? "" : reason[0] != '\0' ? reason.data() : curl_easy_strerror(status);
}

}  // namespace dyseg
