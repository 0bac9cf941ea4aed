#include "plugins/sinks/webhook/client.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <stdexcept>

#include "pipeline/api/log.hpp"
#include "plugins/sinks/spool/transport.hpp"

namespace penstock::webhook {
namespace {

using namespace std::chrono_literals;

/// Empty if the URI has no such part.
std::string part_of(CURLU* uri, CURLUPart part) {
  char* text = nullptr;
  curl_url_get(uri, part, &text, CURLU_DEFAULT_PORT);
  std::string copy = text ? text : "";
  curl_free(text);
  return copy;
}

std::string header_line(const std::string& name, const std::string& value) {
  const auto is_in_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("!#$%&'*+-.^_`|~").find(static_cast<char>(letter)) !=
               std::string_view::npos;
  };
  if (name.empty() || !std::ranges::all_of(name, is_in_name)) {
    throw SettingError("headers", "has a name with other than letters, digits and signs such as -");
  }
  if (std::ranges::any_of(value,
                          [](unsigned char letter) { return letter < ' ' && letter != '\t'; })) {
    throw SettingError("headers." + name, "must be one line, with no control characters");
  }
  // That is how libcurl is told of a header with no value.
  return value.empty() ? name + ';' : concat(name, ": ", value);
}

std::size_t discard(char* /*bytes*/, std::size_t size, std::size_t count, void* /*object*/) {
  return size * count;
}

}  // namespace

Endpoint Endpoint::from(const Setting& params) {
  const std::string& text = params["uri"].text();
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> uri(curl_url(), curl_url_cleanup);
  const bool is_read = curl_url_set(uri.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  const std::string scheme = is_read ? part_of(uri.get(), CURLUPART_SCHEME) : "";
  if (scheme != "http" && scheme != "https") {
    throw SettingError("uri",
                       "must be http://HOST/PATH or https://HOST/PATH, with %XX for spaces, and "
                       "for an @ in a password");
  }
  if (params["username"].is_set() && !part_of(uri.get(), CURLUPART_USER).empty()) {
    throw SettingError("username", "is in the uri already");
  }
  Endpoint endpoint{
      .uri = text,
      .server = concat(part_of(uri.get(), CURLUPART_HOST), ':', part_of(uri.get(), CURLUPART_PORT)),
      .login = spool::Login(params, scheme == "https", "needs a uri with https://"),
      .timeout_s = params["timeout_s"].real()};
  bool has_type = false;
  for (const auto& [name, value] : params["headers"].table()) {
    endpoint.headers.push_back(header_line(name, value.text()));
    has_type = has_type || curl_strequal(name.c_str(), "Content-Type") != 0;
  }
  if (!has_type) endpoint.headers.emplace_back("Content-Type: application/json");
  endpoint.headers.emplace_back("Expect:");
  return endpoint;
}

struct Client::Handles {
  Handles() = default;
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() {
    curl_multi_remove_handle(multi, easy);
    curl_easy_cleanup(easy);
    curl_multi_cleanup(multi);
    curl_slist_free_all(headers);
  }

  template <class Value>
  void set(CURLoption option, Value value) const {
    if (const CURLcode result = curl_easy_setopt(easy, option, value)) {
      throw std::runtime_error(curl_easy_strerror(result));
    }
  }

  CURLM* multi = curl_multi_init();
  CURL* easy = curl_easy_init();
  curl_slist* headers = nullptr;
  std::array<char, CURL_ERROR_SIZE> detail{};
};

void Client::prepare_library() {
  curl_global_init(CURL_GLOBAL_DEFAULT);
}

Client::Client(const Endpoint& endpoint) : handles_(std::make_unique<Handles>()) {
  const spool::Login& login = endpoint.login;
  login.check_files();
  Handles& own = *handles_;
  for (const std::string& line : endpoint.headers)
    own.headers = curl_slist_append(own.headers, line.c_str());
  own.set(CURLOPT_URL, endpoint.uri.c_str());
  own.set(CURLOPT_HTTPHEADER, own.headers);
  own.set(CURLOPT_USERAGENT, "penstock");
  own.set(CURLOPT_WRITEFUNCTION, discard);
  own.set(CURLOPT_ERRORBUFFER, own.detail.data());
  own.set(CURLOPT_NOSIGNAL, 1L);
  // Otherwise giving up would wait for the look-up of a name, which nothing interrupts.
  own.set(CURLOPT_QUICK_EXIT, 1L);
  own.set(CURLOPT_TIMEOUT_MS, static_cast<long>(endpoint.timeout_s * 1000));
  if (!login.credentials.username().empty()) {
    own.set(CURLOPT_USERNAME, login.credentials.username().c_str());
    own.set(CURLOPT_PASSWORD, login.credentials.password().c_str());
  }
  if (!login.ca_file.empty()) {
    own.set(CURLOPT_CAINFO, login.ca_file.c_str());
    own.set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  if (!login.cert_file.empty()) {
    own.set(CURLOPT_SSLCERT, login.cert_file.c_str());
    own.set(CURLOPT_SSLKEY, login.key_file.c_str());
    own.set(CURLOPT_KEYPASSWD, "");  // Without this OpenSSL would ask the terminal.
  }
}

Client::~Client() = default;

std::optional<Client::Answer> Client::post(const std::string& json, const std::stop_token& stop) {
  Handles& own = *handles_;
  own.set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(json.size()));
  own.set(CURLOPT_POSTFIELDS, json.data());
  curl_multi_add_handle(own.multi, own.easy);
  auto deadline = std::chrono::steady_clock::time_point::max();
  int running = 0;
  while (curl_multi_perform(own.multi, &running) == CURLM_OK && running > 0) {
    const auto now = std::chrono::steady_clock::now();
    if (stop.stop_requested()) deadline = std::min(deadline, now + spool::kFarewell);
    if (now >= deadline) break;
    curl_multi_poll(own.multi, nullptr, 0, 50, nullptr);
  }
  int queued = 0;
  const CURLMsg* done = curl_multi_info_read(own.multi, &queued);
  const CURLcode result = done ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
  Answer answer;
  curl_off_t retry_after_s = 0;
  curl_easy_getinfo(own.easy, CURLINFO_RESPONSE_CODE, &answer.status);
  curl_easy_getinfo(own.easy, CURLINFO_RETRY_AFTER, &retry_after_s);
  answer.retry_after = std::chrono::seconds(retry_after_s);
  curl_multi_remove_handle(own.multi, own.easy);
  if (result == CURLE_OK) return answer;
  if (!done && stop.stop_requested()) return std::nullopt;
  // The details of other failures hold times, and would be logged anew at each try.
  const bool is_of_tls =
      result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CERTPROBLEM;
  throw std::runtime_error(is_of_tls ? own.detail.data() : curl_easy_strerror(result));
}

}  // namespace penstock::webhook
