#include "service/secret.hpp"

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace penstock {

std::string make_secret() {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string secret(kSecretDigits, '\0');
  if (getentropy(secret.data(), secret.size()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot get random bytes");
  }
  for (char& each : secret) each = kDigits[static_cast<unsigned char>(each) % kDigits.size()];
  return secret;
}

bool is_secret(std::string_view sent, std::string_view secret) {
  if (secret.empty()) return false;
  volatile std::size_t difference = sent.size() ^ secret.size();
  for (std::size_t i = 0; i < sent.size(); ++i) {
    difference = difference | static_cast<unsigned char>(sent[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

}  // namespace penstock
