#pragma once

#include <string>

namespace penstock::bench {

/// The HTTP interface of one run of the service, on a free port of loopback. Any thread.
class ServiceApi {
 public:
  ServiceApi();

  /// For the service's `listen` and `token`.
  const std::string& address() const { return address_; }
  const std::string& token() const { return token_; }

  /// Returns the body of the answer. Throws unless its status is 2xx.
  std::string request(const char* method, const std::string& path,
                      const std::string& body = "") const;

 private:
  std::string address_;
  std::string token_;
};

}  // namespace penstock::bench
