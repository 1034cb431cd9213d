#include <filesystem>
#include <memory>
#include <vector>

#include <archive.h>
#include <archive_entry.h>

#include <dyseg/engine/weights/fetch/fetch.h>
#include <dyseg/framework/error.h>

namespace dyseg {

void dyseg_unpack(const std::string& archive, const std::string& name, OutputFile& file) {
  // Weights hardly compress, so this stops only an archive that is made to fill the disk.
  const uint64_t most_bytes = 100 * InputFile(archive).size() + (uint64_t{64} << 20);
  const std::unique_ptr<struct archive, decltype(&archive_read_free)> owner(archive_read_new(), archive_read_free);
  struct archive* reader = owner.get();
  const auto check = [&](la_ssize_t status) {
    if (status >= 0 || status == ARCHIVE_WARN) return status;
    const char* reason = archive_error_string(reader);
    throw InputError("it is not a whole tar or zip archive: {}", reason == nullptr ? "it is cut short" : reason);
  };
  archive_read_support_filter_gzip(reader);
  archive_read_support_format_tar(reader);
  archive_read_support_format_zip(reader);
  check(archive_read_open_filename(reader, archive.c_str(), 1 << 16));
  for (archive_entry* entry = nullptr; check(archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
    const char* path = archive_entry_pathname(entry);
    if (path == nullptr || archive_entry_filetype(entry) != AE_IFREG || std::filesystem::path(path).filename() != name)
      continue;
    std::vector<char> buffer(1 << 16);
    uint64_t written = 0;
    for (la_ssize_t count = 0; (count = archive_read_data(reader, buffer.data(), buffer.size())) != 0;) {
      check(count < 0 ? ARCHIVE_FATAL : count);  // Here a warning is a wrong checksum.
      written += count;
      if (written > most_bytes) throw InputError("its {} unpacks to over 100 times the archive's size", name);
      file.write(buffer.data(), count);
    }
    return;
  }
  throw InputError("the archive holds no file named {}", name);
}

}  // namespace dyseg
