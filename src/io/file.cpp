#include "io/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "kldiv/error.h"

namespace kldiv::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_with_errno(const fs::path& path, std::string_view action, int code = errno) {
  fail(path, fmt::format("cannot be {}: {}.", action, std::generic_category().message(code)));
}

}  // namespace

void fail(const fs::path& path, std::string_view problem) {
  throw Error(fmt::format("{}: {}", path.string(), problem));
}

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0) fail_with_errno(path_, "read");
  if (!S_ISREG(status.st_mode)) {
    fail(path_, S_ISDIR(status.st_mode) ? "is a folder, not a file."
                                        : "is a pipe or a device. Save it as a file first.");
  }
  size_ = status.st_size;
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) fail_with_errno(path_, "read");
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::require_bytes(std::int64_t offset, std::int64_t count) const {
  if (count > size_ - offset) {
    fail(path_, fmt::format("is truncated: it ends at byte {}, inside {} bytes that start at {}.",
                            size_, count, offset));
  }
}

void InputFile::read(std::int64_t offset, std::int64_t count, void* to) const {
  require_bytes(offset, count);
  for (std::int64_t done = 0; done < count;) {
    const auto wanted = static_cast<std::size_t>(std::min<std::int64_t>(count - done, 1 << 30));
    const ssize_t got = pread(descriptor_, static_cast<char*>(to) + done, wanted, offset + done);
    if (got == 0) fail(path_, fmt::format("shrank while it was read, at byte {}.", offset + done));
    if (got < 0 && errno != EINTR) fail_with_errno(path_, "read");
    done += std::max<ssize_t>(got, 0);
  }
}

std::string InputFile::read(std::int64_t offset, std::int64_t count) const {
  require_bytes(offset, count);
  std::string bytes(static_cast<std::size_t>(count), '\0');
  read(offset, count, bytes.data());
  return bytes;
}

std::uint64_t InputFile::read_little_endian(std::int64_t offset, int count) const {
  std::uint64_t value = 0;
  read(offset, count, &value);
  return value;
}

OutputFile::OutputFile(fs::path path, const std::vector<fs::path>& inputs)
    : path_(std::move(path)) {
  std::error_code error;
  for (const fs::path& input : inputs) {
    if (fs::equivalent(path_, input, error)) fail(path_, "is an input, so it is not overwritten.");
  }
  target_ = fs::weakly_canonical(fs::absolute(path_, error), error);
  if (error) fail_with_errno(path_, "written", error.value());
  if (!target_.has_filename() || (fs::exists(target_) && !fs::is_regular_file(target_))) {
    fail(path_, "cannot be written: it is not a regular file.");
  }
  if (access(target_.parent_path().c_str(), W_OK) != 0) fail_with_errno(path_, "written");
}

void OutputFile::write(const std::vector<std::span<const std::byte>>& parts) const {
  DraftFile draft(*this);
  std::int64_t offset = 0;
  for (const std::span<const std::byte> part : parts)
    draft.write(std::exchange(offset, offset + std::ssize(part)), part);
  draft.commit();
}

DraftFile::DraftFile(OutputFile output)
    : output_(std::move(output)),
      path_(output_.target_.parent_path() / fmt::format(".kldiv-{:08x}", std::random_device()())),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_with_errno(output_.path_, "written");
  struct stat old {};
  if (stat(output_.target_.c_str(), &old) == 0) fchmod(descriptor_, old.st_mode & 0777U);
}

DraftFile::~DraftFile() {
  close(descriptor_);
  unlink(path_.c_str());
}

void DraftFile::write(std::int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t put =
        pwrite(descriptor_, bytes.data(), std::min<std::size_t>(bytes.size(), 1 << 30), offset);
    if (put < 0 && errno == EINTR) continue;
    if (put <= 0) fail_with_errno(output_.path_, "written");
    offset += put;
    bytes = bytes.subspan(static_cast<std::size_t>(put));
  }
}

void DraftFile::commit() {
  if (fsync(descriptor_) != 0 || std::rename(path_.c_str(), output_.target_.c_str()) != 0)
    fail_with_errno(output_.path_, "written");
  close(std::exchange(descriptor_, -1));
}

}  // namespace kldiv::io
