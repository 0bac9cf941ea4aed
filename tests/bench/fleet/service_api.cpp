#include "tests/bench/fleet/service_api.hpp"

#include <curl/curl.h>

#include <memory>
#include <random>

#include "pipeline/api/log.hpp"
#include "tests/bench/harness/loopback.hpp"

namespace penstock::bench {
namespace {

constexpr long kTimeoutS = 10;

std::size_t append(char* bytes, std::size_t /*size*/, std::size_t count, void* text) {
  static_cast<std::string*>(text)->append(bytes, count);
  return count;
}

}  // namespace

ServiceApi::ServiceApi() {
  [[maybe_unused]] static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_NOTHING);
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");
  address_ = concat("127.0.0.1:", bind_to_loopback(probe));
  std::random_device random;
  token_ = concat(std::hex, random(), random(), random(), random());
}

std::string ServiceApi::request(const char* method, const std::string& path,
                                const std::string& body) const {
  const std::unique_ptr<CURL, void (*)(CURL*)> owner(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = owner.get();
  std::string answer;
  curl_easy_setopt(curl, CURLOPT_URL, concat("http://", address_, path).c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
  if (!body.empty()) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, kTimeoutS);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer);
  if (const CURLcode result = curl_easy_perform(curl); result != CURLE_OK)
    throw std::runtime_error(concat(method, ' ', path, ": ", curl_easy_strerror(result)));
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status / 100 != 2)
    throw std::runtime_error(concat(method, ' ', path, ": ", status, ' ', answer));
  return answer;
}

}  // namespace penstock::bench
