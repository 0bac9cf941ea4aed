#include "service/run/read_token.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <system_error>

#include "pipeline/api/log.hpp"
#include "pipeline/api/small_file.hpp"
#include "service/secret.hpp"

namespace penstock {
namespace {

std::string path_in(const std::string& state_dir) {
  return state_dir + "/read_token";
}

/// The file appears whole or not at all. Of shards that start together the first wins, since `link`
/// replaces nothing.
void make_file(const std::string& state_dir) {
  const std::string path = path_in(state_dir);
  std::error_code error;
  std::filesystem::create_directories(state_dir, error);
  if (!error) {
    const std::string line = make_secret() + '\n';
    std::string draft = path + ".XXXXXX";
    const int file = mkostemp(draft.data(), O_CLOEXEC);  // For its owner alone.
    const bool is_in_place = file >= 0 && dprintf(file, "%s", line.c_str()) == std::ssize(line) &&
                             fsync(file) == 0 &&
                             (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
    if (!is_in_place) error.assign(errno, std::generic_category());
    if (file >= 0) {
      close(file);
      unlink(draft.c_str());
    }
  }
  if (error) throw std::runtime_error(concat(path, ": cannot be written: ", error.message()));
}

std::string load_or_make(const std::string& state_dir) {
  const std::string path = path_in(state_dir);
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) {
    make_file(state_dir);
  } else if (file.st_uid != geteuid()) {
    throw std::runtime_error(path + ": belongs to another user; remove it");
  }
  return load_read_token(state_dir);
}

}  // namespace

std::string load_read_token(const std::string& state_dir) {
  const std::string path = path_in(state_dir);
  try {
    struct stat file{};
    if (stat(path.c_str(), &file) != 0) {
      throw std::runtime_error(errno == ENOENT
                                   ? "is not there; the service makes it as it starts, if it can"
                                   : "cannot be read: " + std::generic_category().message(errno));
    }
    if ((file.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
      throw std::runtime_error("is open to other users; remove it");
    }
    const bool is_line = S_ISREG(file.st_mode) && file.st_size == kSecretDigits + 1;
    const std::string line = is_line ? read_small_file(path, kSecretDigits + 1) : "";
    if (line.find_first_not_of("0123456789abcdef") != kSecretDigits) {
      throw std::runtime_error("is damaged; remove it");
    }
    return line.substr(0, kSecretDigits);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(concat(path, ": ", error.what()));
  }
}

std::string page_link(const std::string& url, const std::string& token) {
  return concat(url, "/#token=", token);
}

const std::string& ReadToken::get() {
  if (!url_.empty()) std::call_once(is_set_up_, &ReadToken::set_up, this);
  return token_;
}

void ReadToken::set_up() {
  const bool has_terminal = isatty(STDERR_FILENO) != 0;
  try {
    token_ = load_or_make(state_dir_);
    if (!has_terminal) log(LogLevel::info, "`penstock link CONFIG` prints the status page's link");
  } catch (const std::runtime_error& error) {
    token_ = make_secret();
    log(LogLevel::warn, error.what(),
        "; the status page's link lasts for this run and shows only on a terminal, unless you set "
        "token or another state_dir in [service]");
  }
  if (has_terminal) std::cerr << concat("The status page is at ", page_link(url_, token_), '\n');
}

}  // namespace penstock
