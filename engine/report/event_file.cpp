// A TFRecord file of tensorflow.Event messages. Its few protobuf fields are written here, so that training loads no
// protobuf library.
#include <chrono>

#include <fmt/core.h>

#include <dyseg/engine/report/event_file.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueNumber = 2;
constexpr int kLogStatus = 1;
constexpr int kStatusStart = 1;

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string field(int number, WireType type, const std::string& content) {
  return varint(number << 3 | type) + (type == kSized ? varint(content.size()) : "") + content;
}

/// The bytes, then their CRC-32C as TFRecord masks it.
std::string with_checksum(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78U;
  }
  return bytes + bytes_of((~crc >> 15 | ~crc << 17) + 0xa282ead8U);
}

double seconds_since_epoch() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

// Readers take a folder's files in the order of their names.
EventFile::EventFile(const std::string& folder, int64_t first_step)
    : path_(fmt::format("{}/events.out.tfevents.{:.6f}.dyseg", folder, seconds_since_epoch())) {
  add_event(0, field(kFileVersion, kSized, "brain.Event:2"));
  add_event(first_step, field(kSessionLog, kSized, field(kLogStatus, kVarint, varint(kStatusStart))));
}

void EventFile::add(int64_t step, const Scalars& scalars) const {
  std::string summary;
  for (const auto& [tag, number] : scalars) {
    summary +=
        field(kSummaryValue, kSized,
              field(kValueTag, kSized, tag) + field(kValueNumber, kFixed32, bytes_of(static_cast<float>(number))));
  }
  add_event(step, field(kSummary, kSized, summary));
}

void EventFile::add_event(int64_t step, const std::string& content) const {
  const std::string event =
      field(kWallTime, kFixed64, bytes_of(seconds_since_epoch())) + field(kStep, kVarint, varint(step)) + content;
  append_to_file(path_, with_checksum(bytes_of<uint64_t>(event.size())) + with_checksum(event));
}

}  // namespace dyseg
